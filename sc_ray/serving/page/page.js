// The two forms, and their dealings with the server.
import "./clip.js";
import { make, percent } from "./elements.js";
import { scores, verdicts } from "./results.js";

const TASKS = { compare: { needs: "rubric", show: verdicts }, score: { needs: "scales", show: scores } };
const byId = (id) => document.getElementById(id);
let judges = [];
let key = ""; // Never stored.
let asking = new AbortController();

async function ask(path, options, status) {
  for (;;) {
    const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
    byId("unlock").hidden = response.status !== 401;
    if (response.ok) return response.json();
    const { detail } = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
    if (response.status === 401) throw new Error(key ? "That key is wrong." : "");
    if (response.status !== 503) throw new Error(detail);
    tell(status, `${detail} This page keeps trying.`);
    await new Promise((resume) => setTimeout(resume, 1000 * (response.headers.get("Retry-After") ?? 2)));
  }
}

function tell(status, text, isError = false) {
  status.textContent = text;
  status.classList.toggle("error", isError);
}

async function loadJudges() {
  try {
    ({ judges } = await ask("v1/judges", {}, byId("notice")));
  } catch (error) {
    return tell(byId("notice"), error.message, true);
  }
  for (const [task, { needs }] of Object.entries(TASKS)) {
    const options = judges.filter((judge) => judge[needs]).map(({ name }) => make("option", { value: name }, name));
    byId(task).querySelector(".judge").replaceChildren(...options);
    describe(byId(task));
  }
  if (!judgeOf(byId("compare"))) document.querySelector("[value=score]").checked = true;
  showTask();
}

const judgeOf = (form) => judges.find(({ name }) => name === form.querySelector(".judge").value);

function showTask() {
  if (!judges.length) return;
  const task = document.querySelector("[name=mode]:checked").value;
  for (const id of Object.keys(TASKS)) byId(id).hidden = id !== task || !judgeOf(byId(id));
  for (const audio of document.querySelectorAll("audio")) audio.pause();
  tell(byId("notice"), byId(task).hidden ? `No judge on this server can ${task} recordings.` : "");
}

function describe(form) {
  const judge = judgeOf(form);
  if (!judge) return;
  const dev = form.id === "compare" && ((byId("verdicts-only").checked && judge.verdicts_only_dev) || judge.dev);
  const rhos = Object.entries(judge.scales_dev).map(([name, { rho }]) => `${name} ${rho.toFixed(2)}`);
  let trust = "It has no dev figures.";
  if (dev && dev.overall_accuracy !== null) {
    trust = `On ${dev.overall_pairs} dev pairs it picks the listeners' winner ${percent(dev.overall_accuracy)} of the time, and one listener does ${percent(dev.human.overall_accuracy)}.`;
  } else if (rhos.length) {
    trust = `Its rank correlation with the listeners on dev: ${rhos.join(", ")}.`;
  }
  const leaves = judge.kind === "hosted" ? " Your audio goes to its provider." : "";
  form.querySelector(".about").textContent = `A ${judge.kind} judge. ${trust}${leaves}`;
}

// An answer is shown only beside the recordings that it is about.
function forget(form) {
  asking.abort();
  asking = new AbortController();
  for (const status of document.querySelectorAll("form .status")) tell(status, "");
  form.querySelector(".result").replaceChildren();
  for (const clip of form.querySelectorAll("audio-clip")) clip.marks.replaceChildren();
}

async function submit(form) {
  forget(form);
  const [judge, status, result] = [judgeOf(form), form.querySelector(".status"), form.querySelector(".result")];
  const clips = Object.fromEntries([...form.querySelectorAll("audio-clip.filled")].map((clip) => [clip.input.name, clip]));
  const body = new FormData(form);
  for (const { input, file } of form.querySelectorAll("audio-clip")) {
    if (file) body.set(input.name, file, input.name);
    else body.delete(input.name);
  }
  const query = new URLSearchParams({ judge: judge.name, citations: true });
  if (form.id === "compare") query.set("verdicts_only", byId("verdicts-only").checked);
  const { signal } = asking;
  tell(status, "Listening…");
  try {
    const answer = await ask(`v1/${form.id}?${query}`, { method: "POST", body, signal }, status);
    result.replaceChildren(...TASKS[form.id].show(answer, judge, clips).filter(Boolean));
    tell(status, "");
    result.focus({ preventScroll: true });
    result.firstChild.scrollIntoView({ block: "nearest" });
  } catch (error) {
    if (!signal.aborted) tell(status, error.message, true);
  }
}

for (const form of Object.keys(TASKS).map(byId)) {
  // A text field's `change` comes only when it is left, which may be by a click on the answer.
  form.oninput = form.onchange = (event) => {
    if (event.type === "change" && event.target.type === "text") return;
    forget(form);
    describe(form);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    submit(form);
  };
}
byId("modes").onchange = showTask;
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  key = event.target.elements.key.value.trim();
  loadJudges();
};
loadJudges();
