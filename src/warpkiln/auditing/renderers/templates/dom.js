"use strict";
// Names and source lines reach the page only as text nodes and attribute values, never as markup.

const byId = (id) => document.getElementById(id);
const percent = (fraction) => `${Math.round(100 * fraction)}%`;
const grouped = (value) => value.toLocaleString("en");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function element(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function shape(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}
