const { launches, sources } = JSON.parse(byId("data").textContent);
const SECTOR = 32, BANKS = 32, WORD = 4, WIDTH = 512;
const UNITS = { global: "sectors", shared: "wavefronts" };

const ratio = ([, counted, ideal]) => (ideal ? `${(counted / ideal).toFixed(counted < 10 * ideal ? 2 : 1)}×` : "");
const styleOf = ([, counted, ideal]) => (counted > ideal ? "bad" : "");
const label = (x, y, text, anchor = "middle") => shape("text", { x, y, "text-anchor": anchor }, `${text}`);

function figures(...pairs) {
  const figure = ([name, value, style = ""]) => element("div", {}, element("dt", {}, name), element("dd", { class: style }, value));
  return element("dl", {}, ...pairs.map(figure));
}

// One launch

function showLaunch(launch) {
  const audited = (value, format) => (value === null ? ["unknown", "unknown"] : [format(value)]);
  byId("summary").replaceChildren(
    figures(
      ["Shared wavefronts / ideal", ratio(launch.shared) || "none", styleOf(launch.shared)],
      ["Global sectors / ideal", ratio(launch.global) || "none", styleOf(launch.global)],
      ["Lanes active", percent(launch.active)],
      ["Spills", ...audited(launch.spills, grouped), launch.spills ? "bad" : ""],
      ["Registers", ...audited(launch.registers, grouped)],
      ["Occupancy", ...audited(launch.occupancy, percent)],
    ),
    ...launch.notes.map((note) => element("p", { class: "note" }, note)),
  );
  const files = new Map();
  for (const line of launch.lines) files.set(line.path, (files.get(line.path) ?? new Map()).set(line.line, line));
  byId("source").replaceChildren(...[...files].map(([path, lines]) => listing(path, lines, launch.lines[0])));
  const first = document.querySelector("[data-first]");
  first.onfocus();
  first.scrollIntoView({ block: "nearest" });
}

function listing(path, lines, worst) {
  const text = Object.hasOwn(sources, path) ? sources[path] : {};
  const shown = new Set(lines.keys());
  for (const number of lines.keys()) {
    for (let near = number - 3; near <= number + 3; near++) if (near in text) shown.add(near);
  }
  const idle = (...values) => element("tr", { class: "idle" }, ...["", "", ...values].map((value) => element("td", {}, value)));
  const rows = [...shown].sort((a, b) => a - b).flatMap((number, n, all) => [
    ...(n && number > all[n - 1] + 1 ? [idle("⋮", "")] : []),
    lines.has(number) ? row(lines.get(number), text[number], worst) : idle(`${number}`, text[number]),
  ]);
  const headings = element("tr", {}, ...["Shared", "Global", "Line", ""].map((title) => element("th", { scope: "col" }, title)));
  const caption = element("caption", {}, lines.values().next().value.file);
  return element("div", { class: "source" }, element("table", {}, caption, headings, ...rows));
}

function row(line, text, worst) {
  const shade = line.waste ? 6 + (22 * line.waste) / worst.waste : 0;
  const cell = (counts) => element("td", { class: styleOf(counts) }, counts[0] && line.isEstimate ? "~" : "", ratio(counts));
  const cells = [cell(line.shared), cell(line.global), element("td", {}, `${line.line}`), element("td", {}, text ?? line.text)];
  const node = element("tr", { tabindex: 0, style: `--shade: ${shade}%`, ...(line === worst && { "data-first": "" }) }, ...cells);
  node.onfocus = () => {
    document.querySelector("[aria-current]")?.removeAttribute("aria-current");
    node.setAttribute("aria-current", "true");
    showLine(line);
  };
  node.onkeydown = (event) => {
    const rows = [...document.querySelectorAll(".source tr[tabindex]")];
    const next = rows[rows.indexOf(node) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (next) event.preventDefault();
    next?.focus();
  };
  return node;
}

// One line

function showLine(line) {
  byId("detail").replaceChildren(
    element("h2", {}, `${line.file.split("/").at(-1)}:${line.line}`),
    element("code", {}, line.text),
    ...(line.isEstimate ? [element("p", { class: "unknown" }, "These counts are estimates.")] : []),
    element("p", {}, `${percent(line.active)} of the lanes are active.`, line.local ? ` It touches ${grouped(line.local)} sectors of local memory.` : ""),
    ...line.examples.flatMap((example) => memorySection(example, line[example.space])),
  );
}

function memorySection(example, [requests, counted, ideal]) {
  const isShared = example.space === "shared";
  return [
    element("h3", {}, `${isShared ? "Shared" : "Global"} memory: ${grouped(counted)} ${UNITS[example.space]} for ${grouped(requests)} requests, ideally ${grouped(ideal)}`),
    ...(example.advice ? [element("p", { class: "advice" }, example.advice)] : []),
    isShared ? banks(example) : sectors(example),
  ];
}

// The lanes at each offset.
function lanesAt(example, unit) {
  const found = new Map();
  example.offsets.forEach((offset, lane) => {
    if (offset === null) return;
    const start = offset - (offset % unit);
    found.set(start, [...(found.get(start) ?? []), lane]);
  });
  return [...found];
}

function box(lanes, offset, style, x, y, width, height) {
  const hint = shape("title", {}, `Lane${lanes.length > 1 ? "s" : ""} ${lanes.join(", ")}: byte ${grouped(offset)}`);
  const text = width >= 12 ? [label(x + width / 2, y + height / 2 + 3, lanes[0] + (lanes.length > 1 && width > 20 ? "…" : ""))] : [];
  return shape("g", { class: style }, hint, shape("rect", { class: "lane", x, y, width, height }), ...text);
}

function picture(height, caption, parts) {
  const attributes = { class: "picture", viewBox: `0 0 ${WIDTH} ${height + 16}`, role: "img", "aria-label": caption };
  return shape("svg", attributes, ...parts, label(WIDTH / 2, height + 14, caption));
}

// Each different word that a bank has to serve takes a row of its own.
function banks(example) {
  const [across, down] = [WIDTH / BANKS, 10];
  const depths = new Array(BANKS).fill(0);
  const unavoidable = Math.ceil((lanesAt(example, WORD).length * Math.max(example.width, WORD)) / (BANKS * WORD));
  const boxes = lanesAt(example, WORD).map(([offset, lanes]) => {
    const bank = (offset / WORD) % BANKS;
    const depth = depths[bank]++;
    const style = example.excess && depth >= unavoidable ? "crowded" : "";
    return box(lanes, offset, style, bank * across + 1, 15 + depth * down, Math.ceil(example.width / WORD) * across - 2, down - 1);
  });
  const height = Math.max(...depths) * down + 1;
  const columns = depths.flatMap((_, bank) => [
    label((bank + 0.5) * across, 10, bank),
    shape("rect", { class: "slot", x: bank * across, y: 14, width: across, height }),
  ]);
  return picture(height + 14, "One warp's lanes over the 32 banks", [...columns, ...boxes]);
}

// Only the sectors that the request touches, four in a row.
function sectors(example) {
  const [across, down, byte] = [WIDTH / 4, 28, (WIDTH / 4 - 8) / SECTOR];
  const touched = lanesAt(example, SECTOR).map(([offset]) => offset).sort((a, b) => a - b);
  const corner = (offset) => {
    const n = touched.indexOf(offset - (offset % SECTOR));
    return [(n % 4) * across, Math.floor(n / 4) * down + 12];
  };
  const slots = touched.flatMap((offset) => {
    const [x, y] = corner(offset);
    const style = example.excess ? "slot wasted" : "slot";
    return [label(x, y - 2, `+${grouped(offset)}`, "start"), shape("rect", { class: style, x, y, width: SECTOR * byte, height: 13 })];
  });
  const boxes = lanesAt(example, 1).map(([offset, lanes]) => {
    const [x, y] = corner(offset);
    return box(lanes, offset, "", x + (offset % SECTOR) * byte + 0.4, y, example.width * byte - 0.8, 13);
  });
  return picture(Math.ceil(touched.length / 4) * down, "One warp's lanes over the 32-byte sectors that they touch", [...slots, ...boxes]);
}

const describe = (it) => `${it.name} on ${it.target}, grid ${it.grid.join("×")}, block ${it.block.join("×")}${it.times > 1 ? `, each of ${grouped(it.times)}` : ""}`;
byId("launch").append(...launches.map((launch) => element("option", {}, describe(launch))));
byId("launch").onchange = () => showLaunch(launches[byId("launch").selectedIndex]);
showLaunch(launches[0]);
