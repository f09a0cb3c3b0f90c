// Carries typed text across a login, in the console and the admin. The text stays in this tab's own storage.
// Each plain form is noted as it is sent. If the next page says that it was turned away, the page after that gets it back.
const drafts = (() => {
  const { csrfCookie, method } = document.currentScript.dataset;
  const FIELDS = "textarea, select, input:not([type=password], [type=file], [type=submit], [name=csrfmiddlewaretoken])";
  const fieldsIn = (root) => [...root.querySelectorAll(FIELDS)];
  const isTick = (field) => ["checkbox", "radio"].includes(field.type);
  const isVersion = ({ name }) => name === "version" || name.startsWith("initial-");
  // A new login, perhaps in another tab, brings a new token.
  const csrfToken = () => document.cookie.match(`(?:^|; )${csrfCookie}=([^;]+)`)?.[1];

  function edited(field) {
    if (isTick(field)) return field.checked !== field.defaultChecked;
    if (!field.options) return field.value !== field.defaultValue;
    const options = [...field.options], unset = !field.multiple && !options.some((option) => option.defaultSelected);
    return options.some((option, index) => option.selected !== (unset ? index === 0 : option.defaultSelected));
  }

  function place({ form, name }) {
    const address = form?.getAttribute("hx-post") ?? form?.getAttribute("action") ?? "";
    return `${new URL(address, location).pathname} ${name}`;
  }

  // A page that answers a POST cannot be loaded again as it is, so all of its form is noted, edited or not.
  function note(form) {
    const wanted = (field) => edited(field) || (method === "POST" && field.form === form);
    const all = fieldsIn(document), forms = new Set(all.filter(wanted).map((field) => field.form));
    // A draft keeps the version that it began from, so that saving it still warns of someone else's change.
    return all.filter((field) => wanted(field) || (isVersion(field) && forms.has(field.form))).map((field) => ({
      place: place(field),
      value: field.value,
      checked: field.checked || field.type === "hidden",
      chosen: field.options && [...field.selectedOptions].map((option) => option.value),
      typed: field.matches("textarea, input:not([type=hidden])") && !isTick(field),
    }));
  }

  // Returns whether the page has the entry's field.
  function put(entry) {
    const fits = (field) => (isTick(field) ? field.value === entry.value : field.type !== "hidden" || isVersion(field));
    const field = fieldsIn(document).find((field) => place(field) === entry.place && fits(field));
    if (!field) return false;
    if (isTick(field)) field.checked === entry.checked || field.click();
    else if (entry.chosen) for (const option of field.options) option.selected = entry.chosen.includes(option.value);
    else field.value = entry.value;
    field.closest("details")?.setAttribute("open", "");
    return field;
  }

  function restore(entries) {
    const notice = Object.assign(document.createElement("p"), { id: "restored", role: "alert" });
    document.querySelector("#content, main").prepend(notice);
    function fill() {
      const filled = entries.map(put);
      for (const field of filled) if (field) field.dispatchEvent(new Event("input", { bubbles: true }));
      entries = entries.filter((entry, index) => !filled[index] && entry.typed && entry.value);
      notice.textContent = "Your login or the form had expired, so what you last sent was not done. What you typed is kept: check it, and send it again.";
      if (entries.length) notice.textContent += ` This text has no box on this page:\n${entries.map((entry) => entry.value).join("\n")}`;
      // The admin asks its questions at the address of its list, so the text may find its box on the next page.
      keep("unsent", entries.length && { entries, only: location.pathname });
    }
    fill();
    document.addEventListener("htmx:afterSettle", () => entries.length && fill());
  }

  function keep(name, draft) {
    if (draft) sessionStorage.setItem(name, JSON.stringify(draft));
    else sessionStorage.removeItem(name);
  }

  function take(name) {
    const draft = JSON.parse(sessionStorage.getItem(name));
    keep(name, null);
    return draft;
  }

  document.addEventListener("submit", ({ target: form }) => {
    if (form.getAttribute("method") !== "post") return;
    const token = form.querySelector("[name=csrfmiddlewaretoken]");
    if (token) token.value = csrfToken() ?? token.value;
    if (form.getAttribute("action") === "/logout") sessionStorage.clear();
    else if (!form.matches(".door")) keep("sent", { entries: note(form) });
  });

  document.addEventListener("click", ({ target }) => {
    const entries = target.id === "log-in-again" ? note() : [];
    if (entries.length) keep("unsent", { entries });
  });

  // This waits for `load`, since the admin's own scripts must be ready to hear of the ticks.
  addEventListener("load", () => {
    const sent = take("sent"), door = document.querySelector(".door");
    if (sent && door?.querySelector("[data-unsent]")) keep("unsent", sent);
    const unsent = !door && take("unsent");
    if (unsent && (unsent.only ?? location.pathname) === location.pathname) restore(unsent.entries);
  });

  return { csrfToken, editedIn: (root) => fieldsIn(root).filter(edited) };
})();
