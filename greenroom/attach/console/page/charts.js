// Success, interventions and lateness over the episodes.

import { element, percent } from "./elements.js";

const MOST_BARS = 50, AVERAGED = 10;
const CHARTS = [
  { key: "success", title: "Unaided success", digits: 0, leastTop: 1 },
  { key: "intervention_rate", title: "Intervention rate", digits: 0, leastTop: 0.1 },
  { key: "late_share", title: "Late steps", digits: 1, leastTop: 0.05 },
];

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

export function drawCharts(box, episodes) {
  const finished = episodes.filter((episode) => !episode.interrupted);
  const recording = finished.length && finished.every((episode) => episode.role === "record");
  box.replaceChildren(...CHARTS.map(({ key, title, digits, leastTop }) => {
    const known = finished.filter((episode) => episode[key] !== null).slice(-MOST_BARS);
    const values = known.map((episode) => Number(episode[key]));
    const top = Math.max(leastTop, ...values);
    const bars = element("div", "bars", ...values.map((value, index) => {
      const bar = element("i");
      bar.style.height = percent(value / top);
      bar.title = `Episode ${known[index].number}: ${percent(value, digits)}`;
      return bar;
    }));
    bars.dataset.top = percent(top);
    const recent = values.length ? percent(mean(values.slice(-AVERAGED)), digits) : "–";
    const name = recording && key === "success" ? "Success" : title;
    const headline = element("p", "", element("small", "", name), element("b", "", recent));
    return element("div", `chart ${key}`, headline, bars);
  }));
  return finished.length ? `mean of the last ${Math.min(finished.length, AVERAGED)}` : "none yet";
}
