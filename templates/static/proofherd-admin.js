// On a phone each row of a list is a card, so each cell needs its column's heading as a label.
for (const table of document.querySelectorAll("#result_list")) {
  const headings = [...table.tHead.rows[0].cells].map((cell) => cell.querySelector(".text").textContent.trim());
  for (const cell of table.tBodies[0].querySelectorAll("td")) {
    cell.dataset.label = headings[cell.cellIndex];
    cell.classList.toggle("blank", ["", "–"].includes(cell.textContent.trim()) && !cell.querySelector("input, img"));
  }
  table.classList.add("cards");
}
