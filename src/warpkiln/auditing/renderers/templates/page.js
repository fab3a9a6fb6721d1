const { kernels, curves, sources, context } = JSON.parse(document.getElementById("data").textContent);
const ROWS_AT_ONCE = 300;
const COLUMNS = [
  { key: "name", title: "Kernel", first: 1, cell: (k) => element("td", { title: k.name }, k.name) },
  { key: "target", title: "Target", first: 1, cell: (k) => element("td", {}, k.target) },
  { key: "spills", title: "Spills", first: -1, cell: (k) => spills("td", k) },
  { key: "stack", title: "Stack", first: -1, cell: (k) => number("td", k.stack) },
  { key: "registers", title: "Regs", first: -1, cell: (k) => number("td", k.registers) },
  { key: "shared", title: "Shared", first: -1, cell: (k) => number("td", k.shared) },
  { key: "occupancy", title: "Occupancy", first: 1, cell: occupancyCell },
];
const view = { column: null, direction: 1, limit: ROWS_AT_ONCE, selected: kernels[0] };
const collator = new Intl.Collator("en", { numeric: true });

function number(tag, value, style = "") {
  if (value === null) return element(tag, { class: "unknown", title: "The binary does not tell" }, "unknown");
  return element(tag, { class: value ? style : "zero" }, grouped(value));
}

function spills(tag, kernel) {
  if (kernel.spills !== null || !kernel.spilledRegisters) return number(tag, kernel.spills, "bad");
  return element(tag, { class: "bad" }, `${grouped(kernel.spilledRegisters)} regs`);
}

function occupancyCell(kernel) {
  if (kernel.occupancy === null) return number("td", null);
  const meter = element("span", { class: "meter" }, element("span", { style: `width: ${percent(kernel.occupancy)}` }));
  return element("td", { class: kernel.occupancy ? "" : "bad" }, percent(kernel.occupancy), meter);
}

// The table

function compare(left, right) {
  const [a, b] = [left[view.column.key], right[view.column.key]];
  if (a === null || b === null) return (a === null) - (b === null);
  return view.direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
}

function showTable() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const target = byId("target").value;
  const matching = kernels.filter(
    (k) => (!target || k.target === target) && words.every((word) => `${k.name} ${k.place}`.toLowerCase().includes(word)),
  );
  if (view.column) matching.sort(compare);
  byId("kernels").tBodies[0].replaceChildren(...matching.slice(0, view.limit).map(row));
  byId("more").hidden = matching.length <= view.limit;
  byId("count").textContent = `${grouped(matching.length)} of ${grouped(kernels.length)}`;
}

function row(kernel) {
  const style = kernel.violations.length ? "failed" : "";
  const node = element("tr", { tabindex: 0, class: style }, ...COLUMNS.map((column) => column.cell(kernel)));
  if (kernel === view.selected) node.setAttribute("aria-current", "true");
  node.onfocus = () => {
    document.querySelector("[aria-current]")?.removeAttribute("aria-current");
    node.setAttribute("aria-current", "true");
    view.selected = kernel;
    showDetail(kernel);
  };
  node.onkeydown = (event) => {
    const next = { ArrowDown: node.nextSibling, ArrowUp: node.previousSibling }[event.key];
    if (next) event.preventDefault();
    next?.focus();
  };
  return node;
}

function heading(column) {
  const button = element("button", { type: "button" }, column.title);
  const node = element("th", { scope: "col" }, button);
  button.onclick = () => {
    view.direction = view.column === column ? -view.direction : column.first;
    view.column = column;
    document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    node.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
    showTable();
  };
  return node;
}

// One kernel

function showDetail(kernel) {
  const figures = [
    ["Spills", spills("dd", kernel)],
    ["Stack bytes", number("dd", kernel.stack)],
    ["Other local bytes", number("dd", kernel.other)],
    ["Registers", number("dd", kernel.registers)],
    kernel.accumulators ? ["Accumulators", number("dd", kernel.accumulators)] : null,
    kernel.scalars ? ["Scalar registers", number("dd", kernel.scalars)] : null,
    ["Shared bytes", number("dd", kernel.shared)],
    kernel.residency?.dynamic ? ["Dynamic shared", number("dd", kernel.residency.dynamic)] : null,
  ];
  byId("detail").replaceChildren(
    element("h2", {}, kernel.name),
    element("p", { class: "faint" }, `${kernel.target} · ${kernel.place}`),
    ...kernel.violations.map((message) => element("p", { class: "violation" }, message)),
    element("dl", {}, ...figures.filter(Boolean).map(([name, value]) => element("div", {}, element("dt", {}, name), value))),
    ...occupancySection(kernel),
    ...spillSection(kernel),
  );
}

function occupancySection(kernel) {
  if (!kernel.residency) return [element("h3", {}, "Occupancy: unknown")];
  const { block, blocks, from, limit, dynamic, step } = kernel.residency;
  const origin = { given: "", launch_bounds: " (its launch bounds)", default: " (assumed)" }[from];
  const resident = blocks ? `${blocks} block${blocks > 1 ? "s" : ""}` : "It cannot launch blocks";
  const axes = [
    ["Registers", kernel.registers, grouped],
    ["Shared memory", kernel.shared + dynamic, (bytes) => `${+(bytes / 1024).toFixed(1)} KiB`],
    ["Threads in a block", block, grouped],
  ];
  return [
    element("h3", {}, `Occupancy: ${percent(kernel.occupancy)}`),
    element("p", {}, `${resident} of ${block} threads${origin}, limited by ${limit}. `, element("b", {}, step && `${step}.`)),
    element("div", { class: "charts" }, ...kernel.curves.map((index, n) => chart(curves[index], kernel.occupancy, ...axes[n]))),
  ];
}

// A curve is the last value and the height of each of its steps.
function chart(steps, occupancy, title, value, format) {
  const [left, right, top, bottom] = [32, 206, 6, 88];
  const most = Math.max(steps.at(-1)[0], value);
  const x = (amount) => left + ((right - left) * amount) / most;
  const y = (fraction) => bottom - (bottom - top) * fraction;
  const line = `M${left},${y(steps[0][1])}` + steps.map(([last, height]) => `V${y(height)}H${x(last)}`).join("");
  const label = (at, anchor, text) => shape("text", { x: at[0], y: at[1], "text-anchor": anchor }, text);
  const band = ([last, height], n) => {
    const start = x(n ? steps[n - 1][0] : 0);
    const hint = shape("title", {}, `Up to ${grouped(last)}: ${percent(height)}`);
    return shape("rect", { class: "band", x: start, y: top, width: x(last) - start, height: bottom - top }, hint);
  };
  return shape(
    "svg",
    { viewBox: "0 0 212 118", role: "img", "aria-label": `Occupancy by ${title.toLowerCase()}` },
    ...[0, 0.5, 1].flatMap((level) => [
      shape("line", { class: "grid", x1: left, x2: right, y1: y(level), y2: y(level) }),
      label([left - 4, y(level) + 3], "end", percent(level)),
    ]),
    shape("path", { class: "area", d: `${line}V${bottom}H${left}Z` }),
    shape("path", { class: "curve", d: line }),
    ...steps.map(band),
    shape("circle", { class: "here", cx: x(value), cy: y(occupancy), r: 4 }),
    label([left, bottom + 13], "start", "0"),
    label([right, bottom + 13], "end", format(most)),
    label([(left + right) / 2, bottom + 27], "middle", `${title}: ${format(value)}`),
  );
}

function spillSection(kernel) {
  if (!kernel.sites.length) return [];
  const files = new Map();
  for (const [file, line, count] of kernel.sites) files.set(file, (files.get(file) ?? new Map()).set(line, count));
  const lost = (count) => `${grouped(count)} have no line. A binary that is built with line tables tells where they are.`;
  const parts = [...files].map(([file, counts]) =>
    file === null ? element("p", { class: "faint" }, lost(counts.get(null))) : excerpt(file, counts),
  );
  return [element("h3", {}, "Spill stores and reloads, by line"), ...parts];
}

function excerpt(file, counts) {
  const text = Object.hasOwn(sources, file) ? sources[file] : {};
  const shown = new Set(counts.keys());
  for (const line of counts.keys()) {
    for (let near = line - context; near <= line + context; near++) if (near in text) shown.add(near);
  }
  const cells = (style, ...values) => element("tr", { class: style }, ...values.map((value) => element("td", {}, value)));
  const rows = [...shown].sort((a, b) => a - b).flatMap((line, n, lines) => [
    ...(n && line > lines[n - 1] + 1 ? [cells("", "", "⋮", "")] : []),
    cells(counts.has(line) ? "spill" : "", counts.has(line) ? grouped(counts.get(line)) : "", `${line}`, text[line] ?? ""),
  ]);
  return element("div", { class: "source" }, element("table", {}, element("caption", {}, file), ...rows));
}

byId("kernels").tHead.rows[0].append(...COLUMNS.map(heading));
byId("target").append(...[...new Set(kernels.map((k) => k.target))].sort(collator.compare).map((name) => element("option", {}, name)));
byId("filter").oninput = byId("target").onchange = showTable;
byId("more").onclick = () => {
  view.limit *= 4;
  showTable();
};
showTable();
showDetail(view.selected);
