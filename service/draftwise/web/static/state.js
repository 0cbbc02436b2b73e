// Keep what the user typed in the tab's sessionStorage, which never reaches the server.
//
// `carried` holds the model and GPU fields, which all pages share. `job:NAME` holds the other
// fields of one page. `edits:REVISION` holds the changes to a submitted form, for Back and reload.

const form = document.getElementById("case");
const controls = [...form.querySelectorAll("input, select, textarea")];
const { job, revision, link, carriedNames } = form.dataset;
const isUnsubmitted = "unsubmitted" in form.dataset;
const isCarried = (name) => carriedNames.split(" ").includes(name);

function loadState(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key)) ?? {};
  } catch {
    return {};
  }
}

/** Store `state` under `key`. Return false if storage is disabled or over its quota. */
function storeState(key, state) {
  const json = JSON.stringify(state);
  try {
    try {
      sessionStorage.setItem(key, json);
    } catch {
      const evictedKeys = Object.keys(sessionStorage).filter((name) => name.startsWith("edits:"));
      for (const name of [key, ...evictedKeys]) sessionStorage.removeItem(name);
      sessionStorage.setItem(key, json);
    }
    return true;
  } catch {
    return false;
  }
}

/** Return the form's values, and the carried ones that this page has no field for. */
function readValues() {
  const absent = filterValues(loadState("carried"), (name) => !form.elements[name]);
  return { source: "catalog", ...absent, ...Object.fromEntries(new FormData(form)) };
}

function filterValues(values, predicate) {
  return Object.fromEntries(Object.entries(values).filter(([name, value]) => predicate(name, value)));
}

function writeValues(values) {
  for (const control of controls.filter(({ name }) => name in values)) {
    const value = values[control.name];
    if (control.type === "radio") control.checked = control.value === value;
    else if (control.value !== value && (control.type !== "select-one" || hasOption(control, value))) {
      control.value = value;
      control.closest("details")?.setAttribute("open", "");
    }
  }
}

function hasOption(select, value) {
  return [...select.options].some((option) => option.value === value);
}

/** Return whether the selected switches hide the field `name`, so that the server ignores it. */
function isHidden(name, values) {
  const switchValues = form.elements[name]?.closest?.("[data-hidden-when]")?.dataset.hiddenWhen;
  return switchValues?.split(" ").some((value) => [values.source, values.load].includes(value));
}

/** Return the model and GPU fields of `values` as a comparable string. */
function serializeCarried(values) {
  const used = filterValues(values, (name, value) => isCarried(name) && value);
  return JSON.stringify(Object.entries(used).sort());
}

/** Show the carried model and GPU, and point each navigation link at the state of its page. */
function updateNavigation(values) {
  const { source, model, gpu } = values;
  document.getElementById("carried-model").textContent =
    source === "catalog" ? model || "no model" : `your ${source}`;
  document.getElementById("carried-gpu").textContent = gpu || "no GPU";
  const query = new URLSearchParams(filterValues({ source, model, gpu }, (_, value) => value));
  for (const anchor of document.querySelectorAll("nav [data-job]")) {
    const state = loadState(`job:${anchor.dataset.job}`);
    const isCurrent = state.link && state.carried === serializeCarried(values);
    anchor.href = isCurrent ? state.link : `${anchor.pathname}?edit&${query}`;
  }
}

function saveState() {
  const values = readValues();
  const edits = filterValues(values, (name, value) => value !== renderedValues[name]);
  const isModified = Object.keys(edits).some((name) => !isHidden(name, values));
  const isStored = [
    storeState("carried", filterValues(values, isCarried)),
    storeState(`job:${job}`, {
      values: filterValues(values, (name) => !isCarried(name)),
      ...(link && !isModified && { link, carried: serializeCarried(values) }),
    }),
    isUnsubmitted || storeState(`edits:${revision}`, edits),
  ].every(Boolean);
  document.getElementById("storage-notice").hidden = isStored;
  document.getElementById("modified-notice")?.toggleAttribute("hidden", !isModified);
  updateNavigation(values);
}

function restoreState(isRevisit) {
  const stored = { ...loadState(`job:${job}`).values, ...loadState("carried") };
  const query = new URLSearchParams(isRevisit ? "" : location.search);
  if (isUnsubmitted && !query.has("example")) {
    writeValues(filterValues(stored, (name) => !query.has(name)));
  } else if (isRevisit) {
    writeValues(loadState(`edits:${revision}`));
  }
  // A link omits the hidden fields.
  const values = readValues();
  writeValues(filterValues(stored, (name) => values[name] === "" && isHidden(name, values)));
  saveState();
}

form.reset();
const renderedValues = readValues();
restoreState(performance.getEntriesByType("navigation")[0].type !== "navigate");
addEventListener("pageshow", (event) => event.persisted && restoreState(true));
form.addEventListener("input", saveState);
document.getElementById("undo-edits")?.addEventListener("click", () => {
  writeValues(renderedValues);
  saveState();
});
