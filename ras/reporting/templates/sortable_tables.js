// A click on a column header sorts the rows by each cell's leading number, or else by its text.
for (const header of document.querySelectorAll("table.sortable thead th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  button.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const cell of header.parentElement.cells) cell.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = header.closest("table").tBodies[0];
    const entries = [...body.rows].map((row) => {
      const text = row.cells[header.cellIndex].firstChild?.textContent ?? "";
      return { row, text, number: parseFloat(text.replaceAll(",", "")) };
    });
    // Cells without a number come last in both directions.
    entries.sort(
      (a, b) =>
        isNaN(a.number) - isNaN(b.number) ||
        sign * (a.number - b.number || a.text.localeCompare(b.text, "en", { numeric: true })),
    );
    body.append(...entries.map(({ row }) => row));
  });
}
