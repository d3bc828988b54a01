// The app's modals, and the question that a control asks before it acts.

import { blocks } from "./blocks.js";
import { entries } from "./controls.js";
import { h } from "./dom.js";
import { iconButton } from "./icons.js";
import { avatar } from "./messages.js";
import { perform } from "./server.js";
import { followNextThread, redraw, state } from "./store.js";
import { plain, textObject } from "./text.js";

export function viewSurface(view) {
  return { id: view.id, values: view.state.values, pane: "view" };
}

export function modal(view) {
  const title = plain(view.title.text);
  const problem = state.errors[view.id]?.[""];
  const close = () => {
    perform({ do: "close", surface: view.id });
    state.world.modal = null;
    redraw();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    if (view.submit) submit(view, event.currentTarget);
  };
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onsubmit(event);
  };
  // A modal that opens with "Loading" gets its inputs later: they take the focus when they arrive.
  const hasInputs = view.blocks.some(({ type }) => type === "input");
  const content = h(
    "div.content",
    { key: hasInputs, mounted: focusFirstInput },
    blocks(view.blocks, viewSurface(view)),
  );
  return dialog(
    { key: view.id, "aria-label": title, onclose: close },
    h(
      "form",
      { onsubmit, onkeydown },
      h(
        "header",
        {},
        avatar(state.world.bot.id),
        h("h2", {}, title),
        iconButton("close", "Close dialog", { onclick: close }),
      ),
      content,
      h(
        "footer",
        {},
        problem && h("p.error", { role: "alert" }, problem),
        h(
          "button.button",
          { type: "button", onclick: close },
          plain(view.close?.text ?? (view.submit ? "Cancel" : "Close")),
        ),
        view.submit &&
          h("button.button.primary", { type: "submit", "aria-busy": state.busy.has(view.id) }, plain(view.submit.text)),
      ),
    ),
  );
}

export function question({ title, text, confirm, deny, style = "primary", answer }) {
  return dialog(
    {
      key: "question",
      class: "narrow",
      role: "alertdialog",
      "aria-label": plain(title.text),
      onclose: () => answer(false),
    },
    h("header", {}, h("h2", {}, plain(title.text))),
    h("div.content.prose", {}, textObject(text)),
    h(
      "footer",
      {},
      h("button.button", { onclick: () => answer(false) }, plain(deny.text)),
      h("button.button", { class: style, onclick: () => answer(true) }, plain(confirm.text)),
    ),
  );
}

function dialog(properties, ...children) {
  const mounted = (element) => {
    const opener = document.activeElement;
    element.showModal();
    focusFirstInput(element);
    // The browser gives the focus back when a dialog is closed, but not when it is removed.
    const observer = new MutationObserver(() => {
      if (element.isConnected) return;
      observer.disconnect();
      opener.focus({ preventScroll: true });
    });
    observer.observe(element.parentNode, { childList: true });
  };
  return h("dialog", { ...properties, mounted }, children);
}

function focusFirstInput(element) {
  const candidates = ["textarea, input:not([type])", "input, select"];
  candidates
    .map((selector) => element.querySelector(selector))
    .find(Boolean)
    ?.focus();
}

async function submit(view, form) {
  if (state.busy.has(view.id)) return;
  state.busy.add(view.id);
  followNextThread();
  redraw();
  const answer = await perform({ do: "submit", surface: view.id, entries: entries(view) });
  state.errors[view.id] = answer?.errors ?? { "": "That was not submitted. Try again." };
  state.busy.delete(view.id);
  redraw();
  form.querySelector("[aria-invalid=true]")?.focus();
}
