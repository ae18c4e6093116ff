// Putting other people's text on the page. It only ever becomes text nodes, never markup.

const CONTROL = /\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

function printable(text) {
  return text.replace(CONTROL, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** `make("p.quiet", "text", node, [more])`. Children that are absent or false are left out. */
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child) node.append(typeof child === "string" ? printable(child) : child);
  }
  return node;
}

function withStatus(status, node) {
  node.dataset.status = status;
  return node;
}

/** Text that may run right to left, kept from reordering what stands beside it. */
const isolated = (text) => make("bdi", text);

/** A part that is built when it is first opened. */
function folded(title, build, open = false) {
  const details = Object.assign(make("details", make("summary", title)), { open });
  const fill = () => details.append(...[build()].flat(Infinity).filter(Boolean));
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  return details;
}

/**
 * A JavaScript number would round an integer of 16 digits or more. It is read as a string that
 * starts with a lone surrogate, which no result holds, and `asText` writes it as a number again.
 */
function parseJson(json) {
  // A pattern of fixed length lets the search skip most of a large text.
  if (!/[-:,[]\d{16}/.test(json)) return JSON.parse(json);
  const keep = (token) => (/^-?\d{16,}$/.test(token) ? `"\\ud800${token}"` : token);
  return JSON.parse(json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, keep));
}

function asText(value, indent = 2) {
  if (typeof value === "string") return value.replace(/^\ud800(?=-?\d)/, "");
  return JSON.stringify(value, null, indent)?.replace(/"\\ud800(-?\d+)"/g, "$1");
}

const readJson = (id) => parseJson(document.getElementById(id).textContent);
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
// `toLocaleString` would load a locale's data, which delays the first case.
const grouped = (number) => String(number).replace(/\B(?=(\d{3})+$)/g, ",");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Ranges in order, with those that overlap made one that has the labels of all. */
function merged(ranges) {
  const result = [];
  for (const { start, end, label } of ranges.toSorted((a, b) => a.start - b.start)) {
    const last = result.at(-1);
    if (last && start < last.end) {
      last.end = Math.max(last.end, end);
      last.labels.add(label);
    } else {
      result.push({ start, end, labels: new Set([label]) });
    }
  }
  return result;
}

/** `text` with its `faults` marked. Their offsets count code points, as Python does. */
function withFaults(text, faults) {
  const points = Array.from(text);
  const inside = faults.filter(({ start, end }) => 0 <= start && start < Math.min(end, points.length));
  return marked((start, end) => points.slice(start, end).join(""), inside, "fault");
}

/** `text` with those of the `quotes` that it holds marked. */
function withQuotes(text, quotes) {
  const found = quotes.map((quote) => {
    const start = text.indexOf(quote);
    return { start, end: start + quote.length };
  });
  return marked((start, end) => text.slice(start, end), found.filter(({ start }) => start >= 0), "quoted");
}

function marked(slice, ranges, kind) {
  const parts = [];
  let done = 0;
  for (const { start, end, labels } of merged(ranges)) {
    const mark = make(`mark.${kind}`, slice(start, end));
    const label = [...labels].join(", ");
    if (label) mark.dataset.verdict = printable(label.replaceAll("_", " "));
    parts.push(slice(done, start), mark);
    done = end;
  }
  return [...parts, slice(done)];
}
