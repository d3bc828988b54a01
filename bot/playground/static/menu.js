// A button with a pop-up menu. The browser handles opening, Escape and clicks outside.

import { h } from "./dom.js";

const GAP = 6;

export function menu(button, label, items) {
  const list = h(
    "div.menu",
    { popover: "auto", role: "menu", "aria-label": label, ontoggle, onkeydown, onclick },
    items,
  );
  return h("span.menu-anchor", { mounted }, button, list);
}

function mounted(anchor) {
  anchor.firstChild.popoverTargetElement = anchor.lastChild;
  anchor.firstChild.setAttribute("aria-haspopup", "menu");
}

function ontoggle({ currentTarget: list, newState }) {
  list.toggleAttribute("data-placed", newState === "open");
  if (newState !== "open") return;
  const button = list.previousSibling.getBoundingClientRect();
  const fitsBelow = button.bottom + GAP + list.offsetHeight < innerHeight;
  list.style.top = `${Math.max(GAP, fitsBelow ? button.bottom + GAP : button.top - GAP - list.offsetHeight)}px`;
  list.style.left = `${Math.max(GAP, Math.min(button.left, innerWidth - list.offsetWidth - GAP))}px`;
  (list.querySelector("[aria-checked=true]") ?? list.querySelector("button, a"))?.focus();
}

function onkeydown(event) {
  const items = [...event.currentTarget.querySelectorAll("button, a")];
  const here = items.indexOf(document.activeElement);
  const next = { ArrowDown: here + 1, ArrowUp: here - 1, Home: 0, End: -1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  items.at(next % items.length).focus();
}

function onclick({ currentTarget: list, target }) {
  if (target.closest("button, a")) list.togglePopover(false);
}
