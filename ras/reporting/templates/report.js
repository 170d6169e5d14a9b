// Links the controls, the decision panels, the chart and the front's table. Python formats all their text.
const { points, budgets, metrics } = JSON.parse(document.getElementById("chart-data").textContent);
const [budgetInput, slider, thresholdSelect, metricSelect, frontTable, budgetError] = [
  "budget", "policy-slider", "threshold", "metric", "front-table", "budget-error",
].map((id) => document.getElementById(id));
const BASELINE_COLORS = { "best fixed schedule": "#d9730d", "testing nothing": "#566170", "recorded care": "#17692f" };
const RUN_COLORS = ["#1f5fa8", "#9467bd", "#17a2b8", "#c2428f", "#8c564b", "#a3a816"];
let selectedIndex = Number(slider.value);
let view;

// An index of -1 means that no policy meets the budget.
function selectPolicy(index) {
  selectedIndex = index;
  slider.value = index;
  budgetError.hidden = index >= 0;
  for (const panel of document.querySelectorAll(".panel")) panel.hidden = Number(panel.dataset.index) !== index;
  for (const row of frontTable.querySelectorAll("tr[data-index]")) {
    const isSelected = Number(row.dataset.index) === index;
    row.ariaCurrent = isSelected;
    const offset = row.offsetTop - frontTable.scrollTop;
    const isVisible = offset >= frontTable.querySelector("thead").offsetHeight && offset + row.offsetHeight <= frontTable.clientHeight;
    if (isSelected && !isVisible) frontTable.scrollTop = row.offsetTop - frontTable.clientHeight / 2;
  }
  view?.signal("selected", index).runAsync();
}

function selectPolicyAndBudget(index) {
  budgetInput.value = budgets[index];
  selectPolicy(index);
}

function buildChartSpec(column) {
  const { title, number_format: format } = metrics[column];
  const values = points
    .filter((point) => point[column] !== null)
    .map((point) => ({ ...point, value: point[column], low: point[`${column}_low`], high: point[`${column}_high`] }));
  const names = [...new Set(points.map((point) => point.series))];
  const colors = names.map((name, index) => BASELINE_COLORS[name] ?? RUN_COLORS[index % RUN_COLORS.length]);
  const costs = points.map((point) => point.cost);
  const maxCost = Math.max(...costs, 1e-9);
  const linearLimit = 10 ** Math.floor(Math.log10(maxCost / 10));
  const ticks = [0, ...[1, 3, 10, 30, 100, 300].map((factor) => factor * linearLimit)].filter((tick) => tick <= maxCost);
  const isNarrow = innerWidth < 640;
  const isLogarithmic = column.startsWith("divergence") && values.every((point) => point.value > 0);
  const scale = isLogarithmic ? { type: "log", nice: false, padding: 12 } : { zero: false };
  const y = { field: "value", type: "quantitative", title, scale, axis: { format, tickCount: 6 } };
  return {
    width: "container",
    height: isNarrow ? 280 : 340,
    data: { values },
    params: [{ name: "selected", value: selectedIndex }],
    config: { font: "system-ui, sans-serif", axis: { labelFontSize: 12, titleFontSize: 12, gridColor: "#eceff3" }, view: { stroke: null } },
    encoding: {
      x: {
        field: "cost", type: "quantitative", title: metrics.cost.title,
        scale: { type: "symlog", constant: linearLimit, nice: false, padding: 10 }, axis: { values: ticks, labelExpr: "format(datum.value, ',')" },
      },
      color: {
        field: "series", type: "nominal", title: null, scale: { domain: names, range: colors },
        legend: { orient: "bottom", columns: isNarrow ? 2 : 4, labelFontSize: 12, symbolOpacity: 1, symbolType: "circle" },
      },
    },
    layer: [
      { transform: [{ filter: "isValid(datum.low)" }], mark: { type: "area", opacity: 0.12 }, encoding: { y: { ...y, field: "low" }, y2: { field: "high" } } },
      { mark: { type: "line", strokeWidth: 1.5 }, encoding: { y } },
      {
        mark: { type: "circle", opacity: 1, cursor: "pointer" },
        encoding: {
          y,
          size: { condition: { test: "datum.index === selected", value: 260 }, value: isNarrow ? 30 : 55 },
          tooltip: [
            { field: "series", title: "Policy" },
            { field: "cost", title: metrics.cost.title, format: metrics.cost.number_format },
            { field: "value", title, format },
          ],
        },
      },
    ],
  };
}

async function drawChart() {
  document.body.ariaBusy = true;
  const column = Object.keys(metrics).find(
    (key) => metrics[key].name === metricSelect.value && [null, thresholdSelect.value].includes(metrics[key].threshold),
  );
  document.getElementById("metric-definition").textContent = metrics[column].definition;
  view?.finalize();
  ({ view } = await vegaEmbed("#chart", buildChartSpec(column), { mode: "vega-lite", renderer: "svg", actions: false, logLevel: 1 }));
  view.addEventListener("click", (_, item) => Number.isInteger(item?.datum?.index) && selectPolicyAndBudget(item.datum.index));
  document.body.ariaBusy = false;
}

function selectThreshold() {
  for (const element of document.querySelectorAll("[data-threshold]")) {
    element.hidden = element.dataset.threshold !== thresholdSelect.value;
  }
  drawChart();
}

budgetInput.addEventListener("input", () => selectPolicy(budgets.findLastIndex((budget) => budget <= budgetInput.valueAsNumber)));
slider.addEventListener("input", () => selectPolicyAndBudget(Number(slider.value)));
frontTable.addEventListener("click", (event) => {
  const row = event.target.closest("tr[data-index]");
  if (row) selectPolicyAndBudget(Number(row.dataset.index));
});
thresholdSelect.addEventListener("change", selectThreshold);
metricSelect.addEventListener("change", drawChart);
selectThreshold();
selectPolicyAndBudget(selectedIndex);
