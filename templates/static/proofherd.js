// A page whose refresh fails must not go on looking fresh.
document.addEventListener("htmx:afterRequest", (event) => {
  const status = event.detail.xhr.status;
  document.getElementById("offline").hidden = status > 0 && status < 500;
});
