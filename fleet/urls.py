from django.urls import path

from fleet.views.dashboard import dashboard

urlpatterns = [path("", dashboard, name="dashboard")]
