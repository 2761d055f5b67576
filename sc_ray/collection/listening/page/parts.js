// The parts of one turn. Children that are strings become text nodes, so no text is read as markup.
export const PLAY_KEYS = "qwer";
const HEARD_SHARE = 0.9;

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// It gets the class "heard" once nearly all of it has sounded, so skipping to the end does not count.
export function player(sound, place, src, words, changed) {
  const label = words[sound.role] ?? sound.role;
  const audio = make("audio", { controls: true, preload: "auto", src, ariaLabel: label });
  audio.setAttribute("controlslist", "nodownload noplaybackrate");
  const said = [sound.text, words[`agent_${sound.agent_channel}`]].filter(Boolean).map((text) => make("p", { dir: "auto" }, text));
  const title = make("h2", {}, label, make("kbd", {}, PLAY_KEYS[place].toUpperCase()));
  const card = make("section", { className: `sound side-${sound.role}` }, title, audio, ...said);
  audio.onplay = () => document.querySelectorAll("audio").forEach((other) => other === audio || other.pause());
  audio.ontimeupdate = audio.onended = () => {
    const { played, duration } = audio;
    const seconds = Array.from({ length: played.length }, (_, n) => played.end(n) - played.start(n));
    if (card.matches(".heard") || !(seconds.reduce((a, b) => a + b, 0) >= HEARD_SHARE * duration)) return;
    card.classList.add("heard");
    changed();
  };
  return card;
}

export function rationale(rows, place, words) {
  const parts = rows.map(([dimension, verdict, text]) => make("p", { dir: "auto" }, make("b", {}, `${dimension}: ${verdict}. `), text));
  return make("section", {}, make("h2", {}, `${words.explanation} ${place + 1}`), ...parts);
}

export function question({ name, title, question: text, options }, answer) {
  const choices = options.map(({ value, label, key }) => {
    const input = make("input", { type: "radio", name, value, checked: value === answer });
    input.dataset.key = key;
    return make("label", {}, input, make("span", { dir: "auto" }, label), key && key !== value && make("kbd", {}, key.toUpperCase()));
  });
  const legend = make("legend", { dir: "auto" }, make("b", {}, title), " ", text);
  return make("fieldset", {}, legend, make("div", { className: "options" }, ...choices));
}
