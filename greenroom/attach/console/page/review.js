// Plays a saved episode back, and lets the operator give it another label.

import { cameraFigures, element, find, findAll, jointBars, paint, percent, setText } from "./elements.js";

function verdict({ interrupted, label }) {
  if (interrupted) return ["interrupted", "hint"];
  return label === null ? ["unmarked", "hint"] : label ? ["success", "good"] : ["failure", "bad"];
}

export class Review {
  /** `relabel(id, success)` asks for a change, which shows only once it is on the robot's disk. */
  constructor(relabel) {
    this.episodes = [];
    this.slider = find("#step");
    this.slider.oninput = () => this.play(false);
    find("#play").onclick = () => this.play(!this.playing);
    for (const button of findAll("[data-label]")) {
      button.onclick = () => relabel(this.chosen.id, button.dataset.label === "true");
    }
  }

  setRobot({ cameras, joints, fps }) {
    this.fps = fps;
    this.figures = cameraFigures(find("#review .cameras"), cameras, (camera) => camera.used);
    this.moveJoints = jointBars(find("#review .joints"), joints);
    this.shown = null;
  }

  setEpisodes(episodes) {
    this.episodes = episodes;
    // A new episode must not take the place of the one whose label is about to be tapped.
    const kept = !find("#episodes").hidden && episodes.find(({ id }) => id === this.chosen?.id);
    this.choose(kept || episodes.at(-1));
  }

  choose(episode) {
    const same = episode?.id === this.chosen?.id;
    this.chosen = episode;
    find("#no-episodes").hidden = Boolean(episode);
    find("#review").hidden = !episode;
    find("#episode-list").replaceChildren(...this.episodes.map((e) => this.chip(e)).reverse());
    if (!episode) return;
    if (!same) {
      this.play(false);
      this.slider.max = episode.steps;
      this.slider.value = episode.steps; // the end is what a label is about
    }
    setText(find("#review-title"), `Episode ${episode.number}: ${verdict(episode)[0]}`);
    const facts = [`${episode.steps} steps`, `return ${Number(episode.return.toPrecision(3))}`];
    facts.push(`${percent(episode.late_share, 1)} late`);
    if (episode.intervention_rate) facts.push(`${percent(episode.intervention_rate)} taken over`);
    setText(find("#review-facts"), facts.join(" · "));
    for (const button of findAll("[data-label]")) {
      button.disabled = episode.interrupted;
      button.setAttribute("aria-pressed", button.dataset.label === String(episode.label));
    }
  }

  chip(episode) {
    const [word, colour] = verdict(episode);
    const chip = element("button", "", `${episode.number}`, element("span", colour, element("small", "", word)));
    chip.setAttribute("aria-pressed", episode.id === this.chosen.id);
    chip.onclick = () => this.choose(episode);
    return chip;
  }

  play(playing) {
    if (playing && this.slider.value === this.slider.max) this.slider.value = 0;
    this.playing = playing && { since: performance.now(), from: this.slider.valueAsNumber };
    setText(find("#play"), playing ? "Pause" : "Play");
  }

  /** Shows the step that is due, if it is not shown already. Returns what went wrong. */
  async refresh(pictures) {
    if (!this.chosen) return;
    if (this.playing) {
      const { since, from } = this.playing;
      this.slider.value = from + Math.floor(((performance.now() - since) / 1000) * this.fps);
      if (this.slider.value === this.slider.max) this.play(false);
    }
    const { id, steps } = this.chosen, step = this.slider.valueAsNumber;
    if (this.shown === `${id} ${step}`) return;
    const draw = (name, bitmap) => paint(this.figures.get(name)?.picture, bitmap);
    const facts = await pictures.fetch({ view: "episode", episode: id, step }, draw);
    if (facts.error) return facts.error;
    this.shown = `${id} ${step}`;
    this.moveJoints(facts);
    setText(find("#moment"), `${(step / this.fps).toFixed(1)} of ${(steps / this.fps).toFixed(1)} s`);
    find("#by-person").replaceChildren(...facts.by_person.map(([first, end]) => {
      const stretch = element("i");
      stretch.style.left = percent(first / steps, 1);
      stretch.style.width = percent((end - first) / steps, 1);
      stretch.title = "A person was driving";
      return stretch;
    }));
  }
}
