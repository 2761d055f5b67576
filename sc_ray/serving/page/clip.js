// <audio-clip>: a file field that takes drops, with a waveform and a player.
import { make } from "./elements.js";

const COLUMNS = 1200;
const LONGEST_DRAWN_SECONDS = 1200; // A browser decodes the whole file into memory.
const LEAD_SECONDS = 0.3;
const MOMENT_SECONDS = 1.5;

class AudioClip extends HTMLElement {
  connectedCallback() {
    const required = this.hasAttribute("required");
    this.input = make("input", { type: "file", name: this.getAttribute("name"), required });
    this.audio = make("audio", { controls: true, ariaLabel: `Play ${this.getAttribute("label")}` });
    this.canvas = make("canvas", { width: COLUMNS, height: 160 });
    this.cursor = make("div", { className: "cursor" });
    this.marks = make("div");
    this.hint = make("span", { className: "hint" });
    this.remover = make("button", { type: "button", ariaLabel: `Remove ${this.getAttribute("label")}` }, "Remove");
    const wave = make("div", { className: "wave" }, this.canvas, this.marks, this.cursor);
    const title = make("b", {}, this.getAttribute("label"), required ? "" : make("span", { className: "faint" }, " (optional)"));
    this.append(make("label", {}, title, this.input, this.hint), this.remover, wave, this.audio);
    this.show();

    this.input.onchange = () => this.show();
    this.remover.onclick = () => {
      this.take(new DataTransfer().files);
      this.input.focus();
    };
    wave.onclick = (event) => {
      const box = wave.getBoundingClientRect();
      if (this.seconds) this.play((this.seconds * (event.clientX - box.left)) / box.width);
    };
    this.ondragover = () => this.classList.add("over");
    this.ondragleave = () => this.classList.remove("over");
    this.ondrop = (event) => {
      this.classList.remove("over");
      const first = new DataTransfer();
      if (!event.dataTransfer.files.length) return;
      first.items.add(event.dataTransfer.files[0]);
      this.take(first.files);
    };
    this.audio.onloadedmetadata = () => this.draw();
    this.audio.onerror = () => this.file && (this.hint.textContent = `${this.file.name}: this browser cannot play it.`);
    this.audio.onpause = () => (this.stopAt = undefined);
    this.audio.ontimeupdate = () => this.follow();
    this.audio.onplay = () => {
      for (const other of document.querySelectorAll("audio")) if (other !== this.audio) other.pause();
      const everyFrame = () => this.audio.paused || (this.follow(), requestAnimationFrame(everyFrame));
      everyFrame();
    };
  }

  get file() {
    return this.input.files[0];
  }

  take(files) {
    this.input.files = files;
    this.input.dispatchEvent(new Event("change", { bubbles: true }));
  }

  show() {
    URL.revokeObjectURL(this.audio.src);
    if (this.file) this.audio.src = URL.createObjectURL(this.file);
    else this.audio.removeAttribute("src");
    this.audio.load();
    this.seconds = 0;
    this.cursor.style.left = "0";
    this.classList.toggle("filled", Boolean(this.file));
    this.hint.textContent = this.file?.name ?? "Drop audio here, or choose a file";
    this.canvas.getContext("2d").reset();
  }

  async draw() {
    const { file } = this;
    this.seconds = Number.isFinite(this.audio.duration) ? this.audio.duration : 0;
    if (this.seconds > LONGEST_DRAWN_SECONDS) {
      this.hint.textContent = `${file.name}: too long for a waveform, but you can click the strip.`;
      return;
    }
    const sound = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(await file.arrayBuffer());
    if (file !== this.file) return;
    this.seconds = sound.duration;
    const pen = this.canvas.getContext("2d");
    const lane = this.canvas.height / sound.numberOfChannels;
    pen.fillStyle = getComputedStyle(this.canvas).color;
    for (let channel = 0; channel < sound.numberOfChannels; channel++) {
      peaks(sound.getChannelData(channel)).forEach((peak, column) => {
        const height = Math.max(2, Math.min(1, peak) * lane);
        pen.fillRect(column, (channel + 0.5) * lane - height / 2, 1, height);
      });
    }
  }

  follow() {
    this.cursor.style.left = this.place(this.audio.currentTime);
    if (this.audio.currentTime >= this.stopAt) this.audio.pause();
  }

  place(seconds) {
    return `${100 * Math.min(1, seconds / this.seconds || 0)}%`;
  }

  play(from, to) {
    this.audio.currentTime = from;
    this.stopAt = to;
    this.audio.play().catch(() => {}); // It rejects when another clip interrupts it.
  }

  hear({ start, end }) {
    this.play(Math.max(0, start - LEAD_SECONDS), end > start ? end + LEAD_SECONDS : start + MOMENT_SECONDS);
  }

  mark({ start, end }) {
    const mark = this.marks.appendChild(make("div", { className: "mark" }));
    Object.assign(mark.style, { left: this.place(start), width: this.place(Math.max(0, end - start)) });
  }
}

// At full scale, so that a quiet clip looks quiet.
function peaks(samples) {
  const highest = new Float32Array(COLUMNS);
  for (let at = 0; at < samples.length; at++) {
    const column = Math.floor((at * COLUMNS) / samples.length);
    highest[column] = Math.max(highest[column], Math.abs(samples[at]));
  }
  return highest;
}

customElements.define("audio-clip", AudioClip);
// A file dropped beside a field would replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
