// What every page shares: news of each request, and refreshes that keep what someone is typing.
(() => {
  const RECEIPT_MS = 8000;
  const FAILURES = {
    0: "Proofherd did not answer, so this may not have been done. Check before you try again.",
    403: "Refused: this needs the operator role, and a page loaded since you logged in.",
    404: "That no longer exists.",
  };
  const byId = (id) => document.getElementById(id);
  const on = (name, listener) => document.addEventListener(name, listener);
  const typedIn = (root) => [...root.querySelectorAll("textarea[id], input[id]")].filter((field) => field.value !== field.defaultValue);
  const formOf = (elt) => elt.closest("form") ?? document.querySelector(elt.getAttribute("hx-include"))?.closest("form");
  const sent = new WeakMap();
  let fading, composing, kept;

  function say(text, tone) {
    clearTimeout(fading);
    byId("said").className = `notice ${tone}`;
    byId("said").textContent = text;
    if (tone === "success") fading = setTimeout(() => say("", ""), RECEIPT_MS + 30 * text.length);
  }

  function finish(form) {
    for (const field of typedIn(form)) {
      // Whatever was typed after Enter is the start of the next text.
      const before = sent.get(field) ?? "";
      field.value = field.defaultValue || (field.value.startsWith(before) ? field.value.slice(before.length) : field.value);
    }
    const details = form.closest("details");
    if (details) {
      details.open = false;
      details.querySelector("summary").focus();
    }
  }

  on("htmx:configRequest", ({ detail }) => {
    // A new login, perhaps in another tab, brings a new token.
    const token = document.cookie.match(`(?:^|; )${document.body.dataset.csrfCookie}=([^;]+)`);
    if (token) detail.headers["X-CSRFToken"] = token[1];
  });

  on("htmx:beforeRequest", (event) => {
    if (event.detail.requestConfig.verb === "get") return;
    const form = formOf(event.detail.elt);
    if (form?.ariaBusy) return event.preventDefault();
    if (!form) return;
    form.ariaBusy = "true";
    event.detail.xhr.addEventListener("loadend", () => (form.ariaBusy = null));
    for (const field of typedIn(form)) sent.set(field, field.value);
  });

  on("htmx:afterRequest", ({ detail: { xhr, requestConfig } }) => {
    const plain = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
    // A page whose refresh fails must not go on looking fresh.
    byId("offline").hidden = xhr.status > 0 && xhr.status < 500;
    byId("expired").hidden = xhr.status !== 401;
    if (requestConfig.verb === "get") return;
    if (xhr.status === 0 || xhr.status >= 400) {
      say(plain ? xhr.responseText : FAILURES[xhr.status] ?? `That failed, with status ${xhr.status}. Proofherd's log says why.`, "critical");
    } else if (plain) {
      say(xhr.responseText, "success");
      const form = formOf(requestConfig.elt);
      if (form) finish(form);
    }
    if (plain && xhr.status !== 401) setTimeout(() => htmx.trigger(document.body, "changed"));
  });

  on("htmx:beforeSwap", ({ detail }) => {
    kept = null;
    if (!detail.shouldSwap || detail.requestConfig.verb !== "get" || !detail.target.matches("[data-keeps]")) return;
    const region = detail.target, fields = typedIn(region);
    const orphan = fields.some((field) => !detail.serverResponse.includes(`id="${field.id}"`));
    region.classList.toggle("held", orphan);
    if (orphan || region.querySelector("[aria-busy]") || (composing && region.contains(document.activeElement))) {
      detail.shouldSwap = false;
      return;
    }
    const { id, selectionStart, selectionEnd } = document.activeElement;
    kept = { fields, open: [...region.querySelectorAll("details[id][open]")], id, selectionStart, selectionEnd };
  });

  on("htmx:afterSwap", () => {
    if (!kept) return;
    for (const details of kept.open) byId(details.id)?.setAttribute("open", "");
    for (const field of kept.fields) byId(field.id).value = field.value;
    const focused = kept.id && byId(kept.id);
    if (focused) focused.focus({ preventScroll: true });
    if (focused && kept.selectionStart != null) focused.setSelectionRange(kept.selectionStart, kept.selectionEnd);
    kept = null;
  });

  on("compositionstart", () => (composing = true));
  on("compositionend", () => (composing = false));
  on("click", (event) => event.target.id === "said" && say("", ""));
  on("keydown", (event) => {
    if (event.key === "Escape") say("", "");
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.target.matches("[data-enter]")) {
      event.preventDefault();
      event.target.form.requestSubmit();
    }
  });
})();
