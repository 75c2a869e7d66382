// Small pieces of the page. Text only ever goes in as text nodes, never as markup.

export const find = (selector) => document.querySelector(selector);
export const findAll = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** Only on a change, or a screen reader would repeat it ten times a second. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

const UNITS = { deg: "°", percent: "%", normalized: "" };
const NEAR_LIMIT = 0.03; // of the range

/** Fills `box` with a bar for each joint, and returns a function that moves them. */
export function jointBars(box, joints) {
  const rows = joints.map(({ name, unit, low, high }) => {
    const digits = high - low < 20 ? 2 : 0;
    const [dot, tick, value] = [element("i", "dot"), element("i", "tick"), element("b")];
    const row = element("div", "joint", element("span", "", name));
    row.append(element("small", "low", low.toFixed(digits)), element("div", "range", tick, dot));
    row.append(element("small", "", high.toFixed(digits)), value);
    const share = (at) => Math.min(Math.max((at - low) / (high - low), 0), 1);
    const move = (position, goal) => {
      dot.hidden = position === null;
      tick.hidden = goal === null;
      dot.style.left = percent(share(position), 1);
      tick.style.left = percent(share(goal), 1);
      const suffix = UNITS[unit] ?? ` ${unit}`;
      setText(value, position === null ? "–" : position.toFixed(digits || 1) + suffix);
      const near = position !== null && Math.abs(share(position) - 0.5) > 0.5 - NEAR_LIMIT;
      row.classList.toggle("near-limit", near);
    };
    return { row, move };
  });
  box.replaceChildren(...rows.map(({ row }) => row));
  return ({ positions, goals }) => rows.forEach(({ move }, i) => move(positions[i], goals[i]));
}

/** One camera's picture. Sizes are [height, width]. */
export class CameraFigure {
  constructor(name, size) {
    this.picture = element("canvas");
    this.twin = element("canvas", "twin");
    this.used = element("div", "used");
    this.used.hidden = true;
    const caption = element("figcaption", "", name);
    this.box = element("figure", "", this.picture, this.twin, this.used, caption);
    this.box.style.aspectRatio = `${size[1]} / ${size[0]}`;
  }

  /** Outlines the middle of the frame that a policy gets. */
  frame(used, whole) {
    this.used.hidden = used[0] === whole[0] && used[1] === whole[1];
    this.used.style.height = percent(used[0] / whole[0], 1);
    this.used.style.width = percent(used[1] / whole[1], 1);
  }
}

/** Fills `box` with the figures of `cameras`, and returns them by name. */
export function cameraFigures(box, cameras, sizeOf = (camera) => camera.size) {
  const figures = new Map(cameras.map((c) => [c.name, new CameraFigure(c.name, sizeOf(c))]));
  box.replaceChildren(...[...figures.values()].map((figure) => figure.box));
  return figures;
}

export function paint(canvas, bitmap) {
  if (!canvas) return;
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
  }
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
}
