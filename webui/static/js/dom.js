// Building elements. Strings always become text nodes, so no caption or file name is ever read as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, ...children);
  return node;
}

/** Replace a node's children. Lists are flattened and empty values left out. */
export const fill = (node, ...children) => node.replaceChildren(...children.flat().filter(Boolean));

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `static/icons.svg#${name}`);
  svg.append(use);
  return svg;
}

export const iconButton = (name, label, onclick, properties = {}) =>
  element("button", { className: "plain", title: label, ariaLabel: label, onclick, ...properties }, icon(name));

export const link = (text, onclick) => element("button", { className: "link", onclick }, text);

export const button = (text, onclick, properties = {}) => element("button", { onclick, ...properties }, text);

/** Whether a key is meant for the page, and is not part of a shortcut of the browser's such as Alt+Left. */
export const isPlainKey = (event) => !(event.altKey || event.ctrlKey || event.metaKey);
