// Sends selection changes to the server, and applies the returned state to the DOM, Vega and K3D.
// The URL holds the settings and the selection, so each tab is independent and a reload restores the view.

const PROGRESS_POLL_INTERVAL_MS = 300;
const PNG_SCALE = 3; // image pixels per CSS pixel
const SCENE_PNG_SCALE = 2; // lower, because software rendering is slow

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

const settingsForm = document.getElementById("settings");
const vegaViews = {};
const scenes = queryAll(".scene").map((element) => ({ element }));
let settings = {}; // of the displayed analysis; the form may hold edits that are not applied
let selection = {};
let appliedCameraKey;
let isSettingCamera = false;
let updateQueue = Promise.resolve();
let pendingCount = 0;

/** GET `url`, or POST `body` to it as JSON. Throws the server's message if the response is an error. */
async function sendRequest(url, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, body && post).catch(() => {
    throw Error("The server does not respond. Is ras explore still running?");
  });
  if (response.ok) return response;
  throw Error(response.status === 400 ? (await response.json()).error : response.statusText);
}

async function fetchJson(url, body) {
  return (await sendRequest(url, body)).json();
}

/** Display `error` in the element `elementId`, or clear that element if `error` is undefined. */
function showError(elementId, error) {
  document.getElementById(elementId).textContent = error?.message ?? "";
}

/** Add `count` to the number of unfinished operations, and mark the page as busy while there are any. */
function countPending(count) {
  pendingCount += count;
  document.body.ariaBusy = pendingCount > 0;
}

/** Updates run in sequence, because each one starts from the selection that the previous one returned.
 *  Resolves to the update's error, if any. */
function enqueueUpdate(changes, newSettings) {
  countPending(1);
  updateQueue = updateQueue
    .then(() => updatePage(changes, newSettings))
    .catch((error) => error)
    .then((error) => {
      showError("request-error", error);
      countPending(-1);
      return error;
    });
  return updateQueue;
}

async function updatePage(changes, newSettings) {
  const state = await fetchJson("/state", { settings: newSettings ?? settings, selection, changes });
  ({ settings, selection } = state);
  history.replaceState(null, "", `?${new URLSearchParams({ ...settings, ...selection })}`);
  if (newSettings) fillSettingsForm();
  replaceDynamicElements(state.html);
  await updateCharts(state.charts, state.signals);
  if (state.scenes) await updateScenes(state.scenes);
}

function fillSettingsForm() {
  for (const input of queryAll("[name]", settingsForm)) input.value = settings[input.name];
  updateSettingsNotice();
}

function updateSettingsNotice() {
  const isApplied = [...new FormData(settingsForm)].every(([name, value]) => value === settings[name]);
  document.getElementById("settings-notice").hidden = isApplied;
}

function replaceDynamicElements(html) {
  const newDocument = new DOMParser().parseFromString(html, "text/html");
  const focusedName = document.activeElement.name;
  for (const element of queryAll("[data-dynamic]")) {
    element.replaceChildren(...newDocument.getElementById(element.id).childNodes);
  }
  if (focusedName) document.getElementsByName(focusedName)[0].focus({ preventScroll: true });
}

async function updateCharts(charts, signals) {
  for (const [chartName, datasets] of Object.entries(charts)) {
    const view = vegaViews[chartName];
    for (const element of queryAll(`#${chartName}, #${chartName}-save`)) {
      element.style.display = datasets.rows.length ? "" : "none";
    }
    for (const [datasetName, rows] of Object.entries(datasets)) view.data(datasetName, rows);
    for (const [signalName, value] of Object.entries(signals)) view.signal(signalName, value);
    await view.resize().runAsync();
  }
}

async function updateScenes({ urls, camera }) {
  const k3d = await new Promise((resolve) => require(["k3d"], resolve));
  for (const [index, scene] of scenes.entries()) {
    if (scene.url === urls[index]) continue;
    const response = await sendRequest(urls[index]);
    const snapshot = new Uint8Array(await response.arrayBuffer());
    if (scene.plot) {
      await scene.plot.setSnapshot(snapshot);
    } else {
      scene.plot = await k3d.CreateK3DAndLoadBinarySnapshot(snapshot, scene.element);
      scene.plot.on(scene.plot.events.CAMERA_CHANGE, (newCamera) => setCamera(scenes[1 - index], newCamera));
    }
    scene.url = urls[index];
  }
  if (appliedCameraKey === String(camera)) return; // keep the user's rotation and zoom
  appliedCameraKey = String(camera);
  for (const scene of scenes) {
    setCamera(scene, camera);
    scene.plot.render(true); // a frame in progress would keep the shadows of the previous camera
  }
}

function setCamera(scene, camera) {
  if (isSettingCamera) return; // K3D's setCamera emits CAMERA_CHANGE, which would recurse
  isSettingCamera = true;
  scene.plot?.setCamera(camera);
  isSettingCamera = false;
}

/** Run the analysis for `newSettings`, while the page stays usable. Throws if a setting is invalid. */
async function runAnalysis(newSettings) {
  const button = document.getElementById("rerun");
  const progress = document.getElementById("rerun-progress");
  const progressTimer = setInterval(async () => {
    progress.hidden = false;
    progress.lastElementChild.value = (await fetchJson("/progress")).fraction;
  }, PROGRESS_POLL_INTERVAL_MS);
  button.disabled = true;
  try {
    await sendRequest("/rerun", newSettings);
  } finally {
    clearInterval(progressTimer);
    button.disabled = false;
    progress.hidden = true;
  }
}

async function submitSettings(event) {
  event.preventDefault();
  const newSettings = Object.fromEntries(new FormData(settingsForm));
  countPending(1);
  showError("settings-error");
  document.getElementById("settings-notice").hidden = true;
  await runAnalysis(newSettings).then(
    () => enqueueUpdate({}, { ...settings, ...newSettings }),
    (error) => showError("settings-error", Error(`The settings were not applied: ${error.message}`)),
  );
  countPending(-1);
}

/** Show the view that the URL describes, or the default view and a message if the URL is invalid. */
async function restoreView() {
  const settingNames = settingsForm.dataset.names.split(" ");
  const urlSettings = {};
  for (const [name, value] of new URLSearchParams(location.search)) {
    (settingNames.includes(name) ? urlSettings : selection)[name] = value;
  }
  countPending(1);
  updateQueue = runAnalysis(urlSettings).catch(() => {}); // the update below reports the error
  const error = await enqueueUpdate({}, urlSettings);
  if (error && !Object.keys(settings).length) {
    selection = {};
    await enqueueUpdate({}, {});
    showError("request-error", Error(`The URL is invalid, so this is the default view: ${error.message}`));
  }
  countPending(-1);
}

async function saveImage({ chart, format, scene }) {
  const link = document.createElement("a");
  if (chart) {
    link.href = await vegaViews[chart].toImageURL(format, format === "png" ? PNG_SCALE : 1);
    link.download = `${chart}.${format}`;
  } else {
    const onlyCanvas = true; // for its HTML overlay, K3D would request fonts that are not served
    link.href = (await scenes[scene].plot.getScreenshot(SCENE_PNG_SCALE, onlyCanvas)).toDataURL();
    link.download = "fibres.png";
  }
  link.click();
}

const { config, charts: chartSpecs } = await fetchJson("/charts.json");
for (const [chartName, spec] of Object.entries(chartSpecs)) {
  const options = { config, mode: "vega-lite", renderer: "svg", actions: false, logLevel: 1 }; // log errors only
  const { view } = await vegaEmbed(document.getElementById(chartName), spec, options);
  view.addEventListener("click", (_, item) => item?.datum?.on_click && enqueueUpdate(item.datum.on_click));
  vegaViews[chartName] = view;
}
document.addEventListener("click", ({ target }) => {
  const clickable = target.closest("[data-on-click]");
  if (clickable) enqueueUpdate(JSON.parse(clickable.dataset.onClick));
  if (target.matches(".save button")) saveImage(target.dataset).catch((error) => showError("request-error", error));
});
document.addEventListener("change", ({ target }) => {
  if (!target.closest("[data-selection-inputs]")) return;
  enqueueUpdate({ [target.name]: target.type === "checkbox" ? target.checked : target.value });
});
settingsForm.addEventListener("submit", submitSettings);
settingsForm.addEventListener("input", () => {
  showError("settings-error");
  updateSettingsNotice();
});
restoreView();
