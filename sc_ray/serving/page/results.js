// A judge's answer as elements. `clips` holds the form's filled <audio-clip>s, by field name.
import { make, percent } from "./elements.js";

const CALL_MEASURES = {
  response_delay: (value) => `the agent answers after ${value.toFixed(1)} s`,
  overlap: (value) => `both speak for ${percent(value)} of the talk`,
  time_to_stop: (value) => `the agent stops ${value.toFixed(1)} s after an interruption`,
  dead_air: (value) => `the longest silence lasts ${value.toFixed(1)} s`,
};

export function verdicts(answer, judge, clips) {
  const { overall, ...dimensions } = answer.verdicts;
  const row = (name, item, heading) => {
    const whose = (time) => (time.clips.length ? time.clips : ["candidate_a", "candidate_b"]);
    const said = rationale(item.rationale, answer.citations[name], (time) => whose(time).map((each) => clips[each]));
    return make("article", {}, heading, chances(item), said);
  };
  const winner = overall.undecided ? "No winner" : `${overall.verdict} is better`;
  const first = row("overall", overall, make("h2", { className: `side-${overall.verdict}` }, winner));
  first.className = "overall";
  const rows = Object.entries(dimensions).map(([name, item]) => {
    const chip = make("span", { className: `chip side-${item.verdict}` }, item.undecided ? "Undecided" : item.verdict);
    return row(name, item, heading(judge.rubric, name, chip));
  });
  const isUnfamiliar = Object.values(answer.verdicts).some((item) => item.unfamiliar);
  const warning = "This pair is unlike those that the judge was fitted on. Do not trust its probabilities.";
  return [
    first,
    isUnfamiliar && make("p", { className: "warning" }, warning),
    ...rows,
    answer.summary && make("p", { className: "faint" }, answer.summary),
  ];
}

export function scores(answer, judge, clips) {
  const flags = answer.flags.map((flag) => {
    clips.audio.mark(flag);
    const until = flag.end > flag.start ? ` to ${flag.end.toFixed(1)}` : "";
    return listen(`${flag.fault.replace("_", " ")} at ${flag.start.toFixed(1)}${until} s`, flag, clips.audio);
  });
  const facts = Object.entries(answer.call).map(([name, value]) => CALL_MEASURES[name](value));
  const rows = Object.entries(answer.scores).map(([name, { score, rationale: text }]) => {
    const [min, max] = judge.scales.dimensions.find((each) => each.name === name)?.scale ?? judge.scales.scale;
    const chip = make("span", { className: "chip" }, score === null ? "Does not apply" : `${score} of ${max}`);
    const bar = score === null ? make("div") : make("meter", { min, max, value: score, ariaLabel: name });
    return make("article", {}, heading(judge.scales, name, chip), bar, rationale(text, answer.citations[name], () => [clips.audio]));
  });
  const signal = make(
    "article",
    { className: "overall" },
    make("h2", {}, flags.length ? `${flags.length} signal fault${flags.length > 1 ? "s" : ""}` : "No signal faults"),
    make("div", { className: "flags" }, ...flags),
    make("p", {}, `It lasts ${[`${answer.seconds.toFixed(1)} s`, ...facts].join("; ")}.`),
  );
  return [signal, ...rows];
}

function heading(rubric, name, chip) {
  const dimension = rubric?.dimensions.find((each) => each.name === name);
  return make("h3", { title: dimension?.question ?? "" }, dimension?.title ?? name, " ", chip);
}

function chances(item) {
  const parts = Object.entries({ A: item.p_a, Tie: item.p_tie, B: item.p_b });
  const bar = parts.map(([side, share]) => {
    const part = make("span", { className: `side-${side}` });
    part.style.flexGrow = share;
    return part;
  });
  const labels = parts.filter(([side, share]) => side !== "Tie" || share > 0);
  return make(
    "div",
    { className: "chances" },
    make("div", { className: "bar" }, ...bar),
    make("div", { className: "labels" }, ...labels.map(([side, share]) => make("span", {}, `${side} ${percent(share)}`))),
  );
}

// A cited time plays in its likeliest clip, and gets a button for each other clip that it may be in.
function rationale(text, times, clipsOf) {
  const characters = [...text]; // The server counts code points.
  const paragraph = make("p", { dir: "auto" });
  let done = 0;
  for (const time of times) {
    const [likeliest, ...others] = clipsOf(time).filter(Boolean);
    if (!likeliest) continue;
    const [from, to] = time.characters;
    likeliest.mark(time);
    paragraph.append(
      characters.slice(done, from).join(""),
      listen(characters.slice(from, to).join(""), time, likeliest),
      ...others.map((clip) => listen(`in ${clip.getAttribute("short")}`, time, clip, "other")),
    );
    done = to;
  }
  paragraph.append(characters.slice(done).join(""));
  return paragraph;
}

function listen(text, time, clip, kind = "") {
  const title = `Play ${clip.getAttribute("short")} at ${time.start} s`;
  return make("button", { type: "button", className: `listen ${kind}`, title, onclick: () => clip.hear(time) }, text);
}
