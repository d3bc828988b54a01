// The box in which messages are written, with its hints and attachments.

import { h } from "./dom.js";
import { size } from "./files.js";
import { icon, iconButton } from "./icons.js";
import { perform } from "./server.js";
import { followNextThread, redraw, state, toast } from "./store.js";

const ATTACHMENT_BYTES = 25e6;

// Only the focused composer shows hints, so one selection serves both.
const hinting = { composer: null, index: 0 };

export function suggest(text) {
  state.drafts[state.channel] = text;
  redraw();
  const box = document.querySelector("main .composer textarea");
  box.focus();
  box.setSelectionRange(text.length, text.length);
}

export function composer(label, thread = null) {
  const key = thread ?? state.channel;
  const text = state.drafts[key] ?? "";
  const files = state.attachments[key] ?? [];
  const hints = hinting.composer === key ? hintsFor(text, thread) : [];
  const onsubmit = (event) => {
    event.preventDefault();
    event.currentTarget.parentElement.querySelector(".scroller").dispatchEvent(new Event("pin"));
    send(key, thread);
  };
  const ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    attach(key, event.dataTransfer.files);
  };
  return h(
    "form.composer",
    { key, onsubmit, ondrop, ondragover: (event) => event.preventDefault() },
    hints.length > 0 && hintList(key, hints),
    h(
      "div.box",
      {},
      files.length > 0 &&
        h(
          "div.chips",
          {},
          files.map((file) => chip(key, file)),
        ),
      // The copy of the text, which is never seen, gives the box its height.
      h("div.grow", { "data-text": text }, textBox(key, label, text, hints)),
      h(
        "div.tools",
        {},
        iconButton("attach", "Attach files", { onclick: ({ currentTarget }) => currentTarget.nextSibling.click() }),
        h("input", { type: "file", multiple: true, hidden: true, onchange: ({ target }) => picked(key, target) }),
        h("span.usage", {}, usage(text, thread)),
        iconButton("send", "Send", { type: "submit", class: "send", disabled: !text.trim() && !files.length }),
      ),
    ),
  );
}

function textBox(key, label, text, hints) {
  return h("textarea", {
    rows: 1,
    autofocus: key === state.channel,
    value: text,
    placeholder: label,
    "aria-label": label,
    "aria-autocomplete": "list",
    "aria-controls": hints.length ? "hints" : null,
    "aria-activedescendant": hints.length ? `hint-${hinting.index}` : null,
    oninput: ({ target }) => write(key, target.value),
    onkeydown: (event) => press(event, key, hints),
    onblur: () => hints.length && setTimeout(dismissHints),
    onpaste(event) {
      if (!event.clipboardData.files.length || event.clipboardData.getData("text")) return;
      event.preventDefault();
      attach(key, event.clipboardData.files);
    },
  });
}

function write(key, text) {
  state.drafts[key] = text;
  Object.assign(hinting, { composer: key, index: 0 });
  redraw();
}

function dismissHints() {
  hinting.composer = null;
  redraw();
}

function press(event, key, hints) {
  if (event.isComposing || event.shiftKey) return;
  const hint = hints[hinting.index];
  const step = { ArrowDown: 1, ArrowUp: hints.length - 1 }[event.key];
  if (hint && step !== undefined) {
    hinting.index = (hinting.index + step) % hints.length;
    redraw();
  } else if (hint && event.key === "Escape") {
    dismissHints();
  } else if (hint && (event.key === "Tab" || (event.key === "Enter" && hint.result.trim() !== event.target.value))) {
    write(key, hint.result);
  } else if (event.key === "Enter") {
    event.target.form.requestSubmit();
  } else {
    return;
  }
  event.preventDefault();
}

function hintsFor(text, thread) {
  const { commands, people, bot } = state.world;
  const word = text.match(/(?:^\/|(?<=^|\s)@)\w*$/)?.[0];
  if (!word) return [];
  const all = [
    ...(thread ? [] : commands).map((each) => ({
      name: each.command,
      usage: each.usage_hint,
      about: each.description,
    })),
    ...[bot, ...people].map((each) => ({ name: `@${each.name}`, about: each.may })),
  ];
  return all
    .filter(({ name }) => name.toLowerCase().startsWith(word.toLowerCase()))
    .map((hint) => ({ ...hint, result: `${text.slice(0, -word.length)}${hint.name} ` }));
}

function hintList(key, hints) {
  const options = hints.map((hint, index) =>
    h(
      "div",
      {
        id: `hint-${index}`,
        role: "option",
        "aria-selected": index === hinting.index,
        onclick: () => write(key, hint.result),
      },
      h("strong", {}, hint.name),
      hint.usage && h("span.quiet", {}, ` ${hint.usage}`),
      hint.about && h("small", {}, hint.about),
    ),
  );
  const keepFocus = (event) => event.preventDefault();
  return h("div.hints", { id: "hints", role: "listbox", "aria-label": "Completions", onmousedown: keepFocus }, options);
}

function usage(text, thread) {
  const command = !thread && state.world.commands.find((each) => text.startsWith(`${each.command} `));
  if (command) return [h("strong", {}, command.command), ` ${command.usage_hint ?? ""}`];
  if (text) return "Enter to send, Shift+Enter for a new line";
  return thread ? "" : ["Type ", h("kbd", {}, "/"), " for commands"];
}

function picked(key, input) {
  attach(key, input.files);
  input.value = "";
}

function attach(key, added) {
  const byName = new Map([...(state.attachments[key] ?? []), ...added].map((file) => [file.name, file]));
  const files = [...byName.values()];
  if (files.reduce((sum, file) => sum + file.size, 0) > ATTACHMENT_BYTES) {
    return toast(`A message can carry ${size(ATTACHMENT_BYTES)} of files.`);
  }
  state.attachments[key] = files;
  redraw();
}

function chip(key, file) {
  const remove = () => {
    state.attachments[key] = state.attachments[key].filter((other) => other !== file);
    redraw();
  };
  return h(
    "span.chip",
    { key: file.name },
    icon("file"),
    file.name,
    iconButton("close", `Remove ${file.name}`, { onclick: remove }),
  );
}

async function send(key, thread) {
  const [text, files, channel] = [state.drafts[key] ?? "", state.attachments[key] ?? [], state.channel];
  if (!text.trim() && !files.length) return;
  delete state.drafts[key];
  delete state.attachments[key];
  if (!thread) followNextThread();
  redraw();
  const encoded = await Promise.all(files.map(encode)).catch(() => toast("An attached file could not be read."));
  if (
    encoded &&
    (await perform({ do: "send", channel, thread, text: text.trim(), files: Object.fromEntries(encoded) }))
  )
    return;
  state.drafts[key] = [text, state.drafts[key]].filter(Boolean).join("\n");
  attach(key, files);
}

function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve([file.name, reader.result.split(",")[1] ?? ""]);
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}
