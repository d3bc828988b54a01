// Slack's three kinds of text: plain, mrkdwn and rich.

import { h } from "./dom.js";
import { nameOf, openChannel, openThread, state } from "./store.js";

const TOKEN = /<([^<>|]+)(?:\|([^<>]*))?>/;
const INLINE = new RegExp(
  [
    /`(?<code>[^`\n]+)`/,
    /(?<token><[^<>\s|][^<>]*>)/,
    /(?<![\p{L}\p{N}])(?<mark>[*_~])(?<styled>(?!\s)(?:`[^`\n]+`|<[^<>]+>|[^\n`<]|`(?![^`\n]+`))+?)(?<!\s)\k<mark>(?![\p{L}\p{N}])/u,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gu",
);
const MARKS = { "*": "strong", _: "em", "~": "s" };
const STYLES = { code: "code", bold: "strong", italic: "em", strike: "s" };
const DATES = {
  date: { dateStyle: "long" },
  date_short: { dateStyle: "medium" },
  date_long: { dateStyle: "full" },
  time: { timeStyle: "short" },
  time_secs: { timeStyle: "medium" },
};

export function plain(text) {
  return text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

export function textObject(object) {
  return object.type === "mrkdwn" ? mrkdwn(object.text) : plain(object.text);
}

export function mrkdwn(text) {
  return text.split(/\n?```\n?([^]+?)\n?```\n?/).map((part, index) => {
    if (index % 2) return h("pre", { tabindex: 0 }, literal(part));
    return part.split(/((?:^(?:>|&gt;).*\n?)+)/m).map((lines, quoted) => {
      return quoted % 2 ? h("blockquote", {}, inline(lines.replace(/^(?:>|&gt;) ?/gm, "").trimEnd())) : inline(lines);
    });
  });
}

function inline(text) {
  const parts = [];
  let position = 0;
  for (const match of text.matchAll(INLINE)) {
    const { code, token, mark, styled } = match.groups;
    parts.push(plain(text.slice(position, match.index)));
    if (code) parts.push(h("code", {}, literal(code)));
    else parts.push(token ? literal(token) : h(MARKS[mark], {}, inline(styled)));
    position = match.index + match[0].length;
  }
  return [...parts, plain(text.slice(position))];
}

// Tokens count even inside code; asterisks do not.
function literal(text) {
  const [before, ...rest] = text.split(TOKEN);
  const parts = [plain(before)];
  while (rest.length) {
    const [target, label = "", after] = rest.splice(0, 3);
    parts.push(span(tokenSpan(plain(target), plain(label))), plain(after));
  }
  return parts;
}

function tokenSpan(target, label) {
  const [name, argument, format] = target.slice(1).split("^");
  if (target[0] === "@") return { type: "user", user_id: name };
  if (target[0] === "#") return { type: "channel", channel_id: name };
  if (target[0] !== "!") return { type: "link", url: target, text: label };
  if (name === "date" && format) return { type: "date", timestamp: Number(argument), format, fallback: label };
  return name === "subteam" ? { type: "usergroup", usergroup_id: argument } : { type: "broadcast", range: name };
}

export function richText(part) {
  if (part.type === "rich_text_list") {
    const items = part.elements.map((item) => h("li", {}, item.elements.map(styledSpan)));
    const tag = part.style === "ordered" ? "ol" : "ul";
    const list = h(tag, { start: (part.offset ?? 0) + 1, "data-indent": part.indent ?? 0 }, items);
    return Array.from({ length: part.indent ?? 0 }).reduce((inner) => h("div.indent", {}, inner), list);
  }
  const spans = part.elements.map(styledSpan);
  if (part.type === "rich_text_preformatted") return h("pre", { tabindex: 0 }, spans);
  if (part.type === "rich_text_quote") return h("blockquote", {}, spans);
  return h("div", {}, spans);
}

function styledSpan(element) {
  const styles = Object.keys(STYLES).filter((style) => element.style?.[style]);
  return styles.reduce((inner, style) => h(STYLES[style], {}, inner), span(element));
}

function span(element) {
  switch (element.type) {
    case "link":
      return link(element.url, element.text || element.url);
    case "user":
      return h("span.mention", { class: element.user_id === state.person && "me" }, `@${nameOf(element.user_id)}`);
    case "usergroup":
      return h("span.mention", {}, `@${nameOf(element.usergroup_id)}`);
    case "broadcast":
      return h("span.mention.me", {}, `@${element.range}`);
    case "channel":
      return channelMention(element.channel_id);
    case "date":
      return date(element);
    default:
      return element.text;
  }
}

function channelMention(id) {
  if (!state.world.channels.some((channel) => channel.id === id)) return h("span.mention", {}, `#${nameOf(id)}`);
  return h("button.mention", { type: "button", onclick: () => openChannel(id) }, `#${nameOf(id)}`);
}

function date({ timestamp, format, fallback }) {
  const moment = new Date(timestamp * 1000);
  if (Number.isNaN(moment.getTime())) return fallback;
  return format.replace(/\{(\w+?)(_pretty)?\}/g, (token, name, pretty) => {
    if (name === "ago") return ago(moment);
    if (name === "date_num") return moment.toLocaleDateString("sv");
    if (pretty && moment.toDateString() === new Date().toDateString()) return "today";
    return DATES[name] ? moment.toLocaleString([], DATES[name]) : token;
  });
}

function ago(moment) {
  const minutes = (moment - Date.now()) / 60_000;
  const [size, unit] = [
    [1440, "day"],
    [60, "hour"],
  ].find(([size]) => Math.abs(minutes) >= size) ?? [1, "minute"];
  return new Intl.RelativeTimeFormat([], { numeric: "auto" }).format(Math.round(minutes / size), unit);
}

export function clock(ts) {
  return new Date(ts * 1000).toLocaleTimeString([], DATES.time);
}

/** The page's own address for a file of this workspace, given its `url_private`. */
function ownFile(url) {
  const id = url.match(/^http:\/\/127\.0\.0\.1:\d+\/files\/(\w+)\//)?.[1];
  return id && `/page/files/${id}`;
}

/** The root of the thread that a permalink leads to. */
export function permalinkThread(url) {
  const [, seconds, micros] = url.match(/\/archives\/\w+\/p(\d+)(\d{6})/) ?? [];
  return seconds && (url.match(/thread_ts=([\d.]+)/)?.[1] ?? `${seconds}.${micros}`);
}

export function link(url, label, properties = {}) {
  if (!/^(https?|mailto):/i.test(url)) return h("span", properties, label);
  const onclick = (event) => {
    if (state.messages.has(permalinkThread(url))) {
      event.preventDefault();
      openThread(permalinkThread(url));
    }
    properties.onclick?.(event);
  };
  return h(
    "a",
    { ...properties, href: ownFile(url) ?? url, title: url, target: "_blank", rel: "noreferrer", onclick },
    label,
  );
}
