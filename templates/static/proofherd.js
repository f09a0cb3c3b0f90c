// What every console page shares: a receipt for each request, and refreshes that lose no click and no typed text.
(() => {
  const RECEIPT_MS = 8000;
  const CLICK_MS = 300; // On a touch screen the click comes a little after the finger lifts.
  const FAILURES = {
    0: "Proofherd did not answer, so this may not have been done. Check before you try again.",
    403: "Refused: this needs the operator role.",
    404: "That no longer exists.",
  };
  const TONES = ["success", "warning", "critical"];
  const OPEN_MENU = CSS.supports("selector(:open)") ? "select:open" : ":not(*)";
  const byId = (id) => document.getElementById(id);
  const on = (name, listener) => document.addEventListener(name, listener, true);
  const isText = (field) => field.matches("textarea, input:not([type=checkbox], [type=radio])");
  const editedIn = (root) => drafts.editedIn(root).filter((field) => field.id);
  const formOf = (elt) => elt.closest("form") ?? document.querySelector(elt.getAttribute("hx-include"))?.closest("form");
  const sent = new WeakMap(); // For a field, its text as it was sent. For a busy form or button, all its values.
  const putOff = [];
  let receipts = 0, fading, composing, kept, pressed, releasing;

  // `seen` is the count of receipts when the request began. A later receipt stays, since the operator may not have read it.
  function say(text, tone, seen = receipts) {
    const box = byId("said");
    if (seen < receipts && box.textContent) {
      text = `${box.textContent}\n${text}`;
      tone = TONES.findLast((each) => each === tone || box.classList.contains(each));
    }
    receipts += 1;
    clearTimeout(fading);
    box.className = `notice ${tone}`;
    box.textContent = text;
    if (tone === "success") fading = setTimeout(() => say("", ""), RECEIPT_MS + 30 * text.length);
  }

  function finish(form) {
    for (const field of editedIn(form).filter(isText)) {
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

  function report(xhr, form, seen) {
    const plain = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
    if (xhr.status === 0 || xhr.status >= 400) {
      say(plain ? xhr.responseText : FAILURES[xhr.status] ?? `That failed, with status ${xhr.status}. Check whether it was done; Proofherd's log may say why.`, "critical", seen);
    } else if (plain) {
      say(xhr.responseText, xhr.getResponseHeader("Receipt-Tone") ?? "success", seen);
      if (form) finish(form);
    } else if (xhr.getResponseHeader("HX-Retarget")) {
      if (seen === receipts) say("", ""); // The reply is a question, which the form itself shows.
    } else {
      say(FAILURES[0], "critical", seen); // Something else answered, such as a proxy's login page.
    }
    if (xhr.status !== 401) setTimeout(() => htmx.trigger(document.body, "changed"));
  }

  // A browser drops a click if its button is replaced or moved while it is down, so replies wait until it is up.
  function press() {
    clearTimeout(releasing);
    releasing = null;
    pressed = true;
  }

  function release() {
    if (pressed) releasing ??= setTimeout(() => {
      pressed = false;
      while (putOff.length) setTimeout(putOff.shift());
    }, CLICK_MS);
  }

  on("pointerdown", press);
  on("keydown", ({ key, target }) => key === " " && !isText(target) && press());
  for (const name of ["pointerup", "pointercancel", "keyup", "contextmenu"]) on(name, release);
  on("pointermove", ({ buttons }) => buttons || release());
  addEventListener("blur", release);

  on("htmx:configRequest", ({ detail }) => {
    if (drafts.csrfToken()) detail.headers["X-CSRFToken"] = drafts.csrfToken();
  });

  // A form or button has one request in flight at a time. A double click needs no word, but a different request does.
  on("htmx:confirm", (event) => {
    const { elt, verb, path } = event.detail, control = formOf(elt) ?? elt;
    if (verb === "get") return;
    const request = path + JSON.stringify(htmx.values(elt, verb));
    if (!control.ariaBusy) return sent.set(control, request);
    event.preventDefault();
    if (sent.get(control) !== request) say("That was not sent, since the form was still busy. Send it again.", "warning");
  });

  // The reply is taken from the request itself, since HTMX's events do not reach the page once their element has gone.
  on("htmx:beforeSend", ({ detail: { xhr, elt, requestConfig } }) => {
    const swap = xhr.onload, seen = receipts, changes = requestConfig.verb !== "get";
    const form = formOf(elt), control = form ?? elt;
    if (changes) {
      control.ariaBusy = "true";
      for (const field of editedIn(control)) sent.set(field, field.value);
    }
    let replaced = false; // HTMX gives up a refresh when a click asks for newer content.
    xhr.onload = null;
    xhr.addEventListener("abort", () => (replaced = !changes));
    xhr.addEventListener("loadend", function arrive() {
      if (replaced) return;
      if (pressed) return putOff.push(arrive);
      // A page whose refresh fails must not go on looking fresh.
      byId("offline").hidden = xhr.status > 0 && xhr.status < 500;
      byId("expired").hidden = xhr.status !== 401;
      if (changes) {
        control.ariaBusy = null;
        report(xhr, form, seen);
      }
      if (xhr.status) swap();
    });
  });

  on("htmx:beforeSwap", ({ detail }) => {
    kept = null;
    if (!detail.shouldSwap || detail.requestConfig.verb !== "get" || !detail.target.matches("[data-keeps]")) return;
    const region = detail.target, fields = editedIn(region);
    const orphan = fields.some((field) => isText(field) && !detail.serverResponse.includes(`id="${field.id}"`));
    region.classList.toggle("held", orphan);
    if (orphan || region.querySelector(`[aria-busy], ${OPEN_MENU}`) || (composing && region.contains(document.activeElement))) {
      detail.shouldSwap = false;
      return;
    }
    const { id, selectionStart, selectionEnd } = document.activeElement;
    kept = { fields, open: [...region.querySelectorAll("details[id][open]")], id, selectionStart, selectionEnd };
  });

  on("htmx:afterSwap", () => {
    if (!kept) return;
    for (const details of kept.open) byId(details.id)?.setAttribute("open", "");
    for (const { id, value, checked } of kept.fields) Object.assign(byId(id) ?? {}, { value, checked });
    const focused = kept.id && byId(kept.id);
    if (focused) focused.focus({ preventScroll: true });
    if (focused && kept.selectionStart != null) focused.setSelectionRange(kept.selectionStart, kept.selectionEnd);
    kept = null;
  });

  // The server also refuses a repeat of a plain form. This keeps the first answer on the screen.
  on("submit", (event) => {
    const form = event.target;
    if (!form.matches("[data-once]")) return;
    if (form.ariaBusy) {
      event.preventDefault();
      say("This form was sent already. If no answer comes, reload the page.", "warning");
    }
    form.ariaBusy = "true";
  });
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    for (const form of document.querySelectorAll("[data-once]")) form.ariaBusy = null;
    say("", "");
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
