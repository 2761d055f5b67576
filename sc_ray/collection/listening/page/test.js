// A rater's way through their turns. The page goes on only once the server has an answer on disk.
import { PLAY_KEYS, make, player, question, rationale } from "./parts.js";

const base = `${location.pathname}/turns`;
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const sheet = document.querySelector("form");
const { kind, forms, turns } = await (await fetch(base)).json();
const drafts = new Map(); // What was heard and chosen on a turn that was left unsaved.
let form, turn, began, isBusy;
let place = -1; // Before the first turn are the instructions, and after the last the thanks.

const firstOpen = () => [...turns, {}].findIndex((each) => !each.is_done);
const given = () => Object.fromEntries(all("#questions :checked").map((input) => [input.name, input.value]));
const isComplete = () => Object.keys(given()).length === form.questions.length;
const state = () => ({ answers: given(), comment: byId("comment").value, isHeard: !document.querySelector(".sound:not(.heard)") });

function translate() {
  document.documentElement.lang = byId("language").value;
  form = forms[byId("language").value];
  for (const each of all("[data-word]")) Object.assign(each, { textContent: form.words[each.dataset.word], dir: "auto" });
  byId("instructions").textContent = form.instructions;
  byId("language").ariaLabel = form.words.language;
}

async function show(next) {
  if (turn && !isComplete()) drafts.set(place, state());
  else drafts.delete(place);
  const isTurn = next >= 0 && next < turns.length;
  const response = isTurn && (await fetch(`${base}/${turns[next].key}`));
  if (response.status === 404) return location.reload(); // The organiser has dealt the turns again.
  if (isTurn && !response.ok) throw new Error();
  [turn, place, began] = [isTurn && (await response.json()), next, Date.now()];
  const done = turns.filter((each) => each.is_done).length;
  Object.assign(document.querySelector("progress"), { value: done, max: turns.length, ariaLabel: `${done}/${turns.length}` });
  byId("progress").textContent = form.words.progress.replace("{done}", done).replace("{total}", turns.length);
  byId("next").textContent = place < 0 ? form.words.start : form.words.next;
  byId("help").open = place < 0;
  byId("back").disabled = place <= 0;
  byId("finished").hidden = !(byId("next").hidden = place === turns.length);
  sheet.hidden = !turn;
  byId("sounds").replaceChildren();
  if (turn) fill(drafts.get(place) ?? { ...turn, isHeard: Boolean(turn.answers) });
}

function fill({ answers, comment, isHeard }) {
  const players = turn.sounds.map((sound, n) => player(sound, n, `${base}/${turns[place].key}/${n}`, form.words, reveal));
  for (const card of players) {
    card.classList.toggle("heard", isHeard);
    // A player that has the focus keeps the keys to itself.
    card.addEventListener("play", () => sheet.focus({ preventScroll: true }), true);
    card.addEventListener("seeked", () => sheet.focus({ preventScroll: true }), true);
    card.querySelector("audio").onerror = () => (byId("problem").textContent = form.words.not_loaded);
  }
  byId("sounds").replaceChildren(...players);
  byId("rationales").replaceChildren(...turn.rationales.map((rows, n) => rationale(rows, n, form.words)));
  byId("questions").replaceChildren(...form.questions.map((each) => question(each, answers?.[each.name])));
  byId("comment").value = comment;
  reveal();
  mark(all("fieldset:not(:has(:checked))")[0] ?? all("fieldset")[0]);
  scrollTo(0, 0);
  sheet.focus({ preventScroll: true });
}

// Overall is asked before the dimensions are shown, so that they do not steer it.
function reveal() {
  const { answers, isHeard } = state();
  const waits = kind === "pairs" && !("overall" in answers);
  all("fieldset").forEach((each, n) => Object.assign(each, { disabled: !isHeard, hidden: waits && n > 0 }));
  byId("listen").hidden = isHeard;
  byId("remark").hidden = waits;
}

function mark(fieldset) {
  for (const each of all("fieldset")) each.classList.toggle("current", each === fieldset);
}

// An untouched turn is not sent, since another tab may have changed it.
async function save() {
  if (JSON.stringify([given(), state().comment]) === JSON.stringify([turn.answers, turn.comment])) return;
  const body = JSON.stringify({ ...state(), seconds: Math.max(0, Date.now() - began) / 1000 });
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`${base}/${turns[place].key}`, { method: "PUT", headers, body }).catch(() => ({}));
  if (response.status === 404) location.reload();
  if (!response.ok) throw new Error(form.words.not_saved, { cause: "unsaved" });
  turns[place].is_done = true;
}

async function move(step) {
  if (isBusy || (step > 0 ? place === turns.length : step < 0 && place <= 0)) return;
  isBusy = true;
  byId("problem").textContent = "";
  try {
    if (turn && isComplete()) await save();
    if (turn && step > 0 && !isComplete()) {
      byId("problem").textContent = state().isHeard ? form.words.unanswered : form.words.listen_first;
    } else {
      await show(place < 0 && step ? firstOpen() : place + step);
    }
  } catch (error) {
    byId("problem").textContent = error.cause === "unsaved" ? error.message : form.words.not_loaded;
  }
  isBusy = false;
}

sheet.onchange = () => reveal();
sheet.onsubmit = (event) => event.preventDefault();
sheet.addEventListener("focusin", ({ target }) => target.closest("fieldset") && mark(target.closest("fieldset")));
sheet.onclick = ({ target }) => {
  if (target.type !== "radio") return;
  reveal();
  const later = target.closest("fieldset").nextElementSibling;
  mark(later ?? target.closest("fieldset"));
  later?.scrollIntoView({ block: "nearest" });
};
byId("next").onclick = () => move(1);
byId("back").onclick = () => move(-1);
onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.matches("textarea, select")) return;
  // By the key's place too, since a layout may have no Latin letters, or digits only with Shift.
  const key = /^[a-z\d]$/i.test(event.key) ? event.key.toLowerCase() : event.code.replace(/^(Key|Digit)/, "").toLowerCase();
  const audio = all("audio")[[...PLAY_KEYS].indexOf(key)];
  if (event.key === "Enter" && !event.target.matches("button, summary")) move(1);
  else if (event.key === "Backspace") move(-1);
  else if (audio?.paused) audio.play().catch(() => {});
  else if (audio) audio.pause();
  else if (turn && !isBusy) all(".current:enabled input").find((input) => input.dataset.key === key)?.click();
  if (event.key === "Enter" && event.target.type === "radio") event.preventDefault();
};

const codes = Object.keys(forms);
const wanted = navigator.languages.flatMap((code) => [code, code.split("-")[0]]);
byId("language").append(...codes.map((value) => make("option", { value }, value)));
byId("language").value = wanted.find((code) => codes.includes(code)) ?? codes[0];
byId("language").hidden = codes.length < 2;
byId("language").onchange = () => (translate(), move(0));
translate();
await show(turns.some((each) => each.is_done) ? firstOpen() : -1);
