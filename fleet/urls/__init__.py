from fleet.urls import console, editing, history, schedule

urlpatterns = [*console.urlpatterns, *editing.urlpatterns, *history.urlpatterns, *schedule.urlpatterns]
