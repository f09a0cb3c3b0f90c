// The link's code follows its #, so that it reaches the server only in the form.
if (location.hash) {
  document.getElementById("id_code").value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
}
