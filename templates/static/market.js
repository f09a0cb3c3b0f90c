document.addEventListener("click", async ({ target }) => {
  // Safari gives a tapped button no focus.
  target.closest(".noted button")?.focus();
  if (!target.dataset.copy) return;
  const source = document.getElementById(target.dataset.copy);
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    target.textContent = "Copied";
  } catch {
    // Plain HTTP has no clipboard API.
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected: copy it by hand";
  }
});

document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  document.querySelectorAll(".noted:is(:hover, :focus-within)").forEach((noted) => noted.classList.add("dismissed"));
});
for (const name of ["focusin", "pointerover", "click"]) {
  document.addEventListener(name, ({ target }) => target.closest?.(".noted")?.classList.remove("dismissed"));
}

// A log holds still while someone reads back or selects in it.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (!detail.target.matches("[data-follows]")) return;
  const lines = detail.target.querySelector(".log-lines");
  const selection = getSelection();
  if (lines.scrollTop < -4 || (!selection.isCollapsed && lines.contains(selection.anchorNode))) detail.shouldSwap = false;
});
