// Previous and Next, as buttons and as the keys of a keyboard or a clicker.
// Presses are counted here, since the server sees only the last of those that come while it draws.

const STEPS = { ArrowRight: 1, PageDown: 1, " ": 1, ArrowLeft: -1, PageUp: -1 };

let deck; // the component, as last drawn
let asked; // the last request, until the server has answered it

function go(steps, leave = false) {
  const from = asked ?? deck.data;
  const slide = Math.min(Math.max(from.slide + steps, 1), deck.data.count);
  const project = leave ? 0 : from.project;
  if (slide === from.slide && project === from.project) return;
  asked = { slide, project, id: Math.random() };
  deck.setStateValue("asked", asked);
}

function onKey(event) {
  if (!deck?.parentElement.isConnected) return; // another page is on show
  const focused = event.composedPath()[0];
  const isBusy =
    focused.closest?.("input:not([type=checkbox]), textarea") ||
    document.querySelector("[data-testid=stPopoverBody], [role=dialog]");
  if (isBusy || event.altKey || event.ctrlKey || event.metaKey) return;
  // On the page, Space still works the control that has the focus.
  if (event.key === " " && !deck.data.project && focused.closest?.("button, input, summary")) return;
  if (event.key !== "Escape" && !(event.key in STEPS)) return;
  event.preventDefault();
  if (deck.data.project) focused.blur?.(); // or the bar of buttons would show
  go(STEPS[event.key] ?? 0, event.key === "Escape");
}

export default function (component) {
  const { slide, count, answered } = component.data;
  if (asked?.id === answered || deck?.parentElement !== component.parentElement) asked = undefined;
  deck = component;
  const [previous, next] = component.parentElement.querySelectorAll("button");
  Object.assign(previous, { disabled: slide === 1, onclick: () => go(-1) });
  Object.assign(next, { disabled: slide === count, onclick: () => go(1) });
  component.parentElement.querySelector("span").textContent = `Slide ${slide} of ${count}`;
}

document.addEventListener("keydown", onKey);
