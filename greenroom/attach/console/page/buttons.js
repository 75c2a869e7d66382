// The keys as buttons, and the same keys on a keyboard.

import { find, findAll, setText } from "./elements.js";

const SHORTCUTS = new Map(Object.entries({
  enter: "GO", t: "TAKE_OVER", s: "SUCCESS", f: "FAILURE", n: "NEXT", r: "REDO", q: "FINISH", p: "PARK",
}));
const CONFIRM_MS = 3000;

const button = (key) => find(`[data-key=${key}]`);

export function wireButtons(press) {
  // As the finger lands: one that slides, or a palm beside it, would make no click.
  find("#stop").onpointerdown = () => press("STOP");
  find("#stop").onclick = (event) => event.detail || press("STOP"); // from a screen reader

  for (const each of findAll("#keys button")) {
    each.onclick = (event) => {
      // A sleeve can tap a tablet, and these end the session.
      if (event.detail && each.matches(".leaves:not(.armed)")) {
        each.classList.add("armed");
        setTimeout(() => each.classList.remove("armed"), CONFIRM_MS);
      } else {
        each.classList.remove("armed");
        press(each.dataset.key);
      }
    };
  }
  // Or Enter would press the last button that was clicked.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());

  const onKey = (event) => {
    if (find("#console").hidden) return;
    if (event.key === " ") {
      event.preventDefault(); // it always stops, and never presses the button in focus
      if (event.type === "keydown" && !event.repeat) press("STOP");
      return;
    }
    if (event.type !== "keydown" || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = SHORTCUTS.get(event.key.toLowerCase());
    if (key && !(key === "GO" && event.target.closest("button"))) button(key).click();
  };
  addEventListener("keydown", onKey);
  addEventListener("keyup", onKey);
}

/** With no `state`, only the stop is left. */
export function offerButtons(state) {
  for (const each of findAll("#keys button")) each.disabled = !state?.keys.includes(each.dataset.key);
  if (!state) return;
  setText(button("GO").firstChild, state.driver === "FROZEN" ? "Go on" : "Start");
  setText(button("TAKE_OVER").firstChild, state.taken_over ? "Give back" : "Take over");
}
