// Block Kit's interactive elements. A surface is what holds them: { id, channel } or, for a view, { id, values }.

import { h } from "./dom.js";
import { perform } from "./server.js";
import { followNextThread, redraw, set, state } from "./store.js";
import { link, plain } from "./text.js";

const CONTROLS = {
  button,
  static_select: select,
  plain_text_input: textInput,
};

export function control(element, block, surface) {
  const id = [surface.id, block.block_id, element.action_id].join("/");
  return CONTROLS[element.type]({ element, block, surface, id });
}

export function entries(surface) {
  return Object.values(state.entered[surface.id] ?? {});
}

function button(at) {
  const { element } = at;
  const label = plain(element.text.text);
  const properties = {
    key: label,
    class: ["button", element.style],
    "aria-busy": state.busy.has(at.id),
    onclick: () => use(at, null),
  };
  return element.url ? link(element.url, label, properties) : h("button", { type: "button", ...properties }, label);
}

function select(at) {
  const placeholder = plain(at.element.placeholder?.text ?? "Select an option");
  const onchange = ({ target }) => pick(at, target.value);
  return h(
    "select",
    { key: at.element.action_id, ...described(at, placeholder), value: valueOf(at) ?? "", onchange },
    h("option", { value: "", disabled: true, hidden: true }, placeholder),
    at.element.options.map(({ text, value }) => h("option", { key: value, value }, plain(text.text))),
  );
}

function textInput(at) {
  const { element, block } = at;
  return h(element.multiline ? "textarea" : "input", {
    ...described(at),
    value: valueOf(at) ?? "",
    placeholder: element.placeholder && plain(element.placeholder.text),
    rows: element.multiline && 5,
    oninput: ({ target }) => enter(at, target.value),
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || !block.dispatch_action) return;
      event.preventDefault();
      dispatch(at, event.target.value);
    },
  });
}

function described({ element, block, surface, id }, fallback) {
  return {
    id: block.label && id,
    "aria-label": block.label ? plain(block.label.text) : fallback,
    "aria-invalid": Boolean(state.errors[surface.id]?.[block.block_id]),
  };
}

function valueOf({ element, block, surface, id }) {
  const entry = state.entered[surface.id]?.[id];
  if (entry) return entry[2];
  const held = surface.values?.[block.block_id]?.[element.action_id] ?? {};
  const option = held.selected_option ?? element.initial_option;
  return option?.value ?? held.value ?? element.initial_value ?? null;
}

function enter({ element, block, surface, id }, value) {
  (state.entered[surface.id] ??= {})[id] = [block.block_id, element.action_id, value];
  delete state.errors[surface.id]?.[block.block_id];
  redraw();
}

async function pick(at, value) {
  if (!(await confirmed(at.element))) return;
  enter(at, value);
  if (at.block.type !== "input" || at.block.dispatch_action) await dispatch(at, value);
}

async function use(at, value) {
  if (state.busy.has(at.id) || !(await confirmed(at.element))) return;
  state.busy.add(at.id);
  redraw();
  await dispatch(at, value);
  state.busy.delete(at.id);
  redraw();
}

function dispatch({ element, block, surface }, value) {
  if (surface.pane === "channel") followNextThread();
  const where = { channel: surface.channel, surface: surface.id, block, action: element.action_id };
  return perform({ do: "use", ...where, value, entries: entries(surface) });
}

function confirmed({ confirm }) {
  if (!confirm) return true;
  return new Promise((resolve) => {
    const answer = (yes) => {
      set({ question: null });
      resolve(yes);
    };
    set({ question: { ...confirm, answer } });
  });
}
