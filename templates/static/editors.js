// A live region refreshes around an open editor, but leaves the form's `.asked` element alone.
// That element holds the server's question, and the version that the editor was opened on.
(() => {
  const DOUBLE_CLICK_MS = 2000;
  const edited = (form) => [...form.querySelectorAll("textarea, input")].some((field) => field.value !== field.defaultValue);
  let submitted = -Infinity;

  function holdVersion(form) {
    const asked = form?.querySelector(".asked"), version = form?.querySelector("[name=version]");
    if (asked && version && !asked.firstChild) asked.append(version.cloneNode());
  }

  document.addEventListener("input", ({ target }) => {
    // A question about a machine's id lapses when the id is mended, or Enter could press one of its answers.
    if (target.name?.endsWith("machine")) target.form.querySelector(".question-asked")?.remove();
    holdVersion(target.form);
  });
  document.addEventListener("toggle", ({ target }) => {
    const form = target.querySelector(":scope > form");
    if (target.open) holdVersion(form);
    else if (form && !edited(form)) form.querySelector(".asked")?.replaceChildren();
  }, true);

  document.addEventListener("htmx:beforeRequest", ({ detail: { elt, xhr } }) => {
    const id = elt.closest("form")?.querySelector(".asked")?.id;
    if (id) xhr.addEventListener("load", () => {
      const done = xhr.status === 200 && !xhr.getResponseHeader("HX-Retarget");
      if (done) document.getElementById(id)?.replaceChildren();
    });
  });

  // The server drops the second of two clicks in the admin, but the browser would show only that second reply.
  document.addEventListener("submit", (event) => {
    if (!event.target.matches(".change-form #content-main > form") || event.defaultPrevented) return;
    if (event.timeStamp - submitted < DOUBLE_CLICK_MS) event.preventDefault();
    else submitted = event.timeStamp;
  });
})();
