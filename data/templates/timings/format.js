// Numbers as text, and text as elements. Nothing is ever parsed as HTML.

const byId = (id) => document.getElementById(id);

// `name` is "tag" or "tag.class". Children that are false, null or empty are left out.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  const minutes = Math.round(whole / 60);
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function size(bytes) {
  if (bytes >= 2 ** 30) return `${(bytes / 2 ** 30).toFixed(1)} GiB`;
  return `${(bytes / 2 ** 20).toFixed(bytes > 0 && bytes < 2 ** 20 ? 1 : 0)} MiB`;
}

const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (part, whole) => `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;
const orDash = (value, format) => (value ? format(value) : "\u2013");
const dotted = (...parts) => parts.filter(Boolean).join(" \u00b7 ");

function swatch(colour) {
  const node = element("span.swatch");
  node.style.background = colour;
  return node;
}

// `parts` are [value, colour, title]; `whole` is the value that fills the column.
function bar(parts, whole) {
  const total = parts.reduce((sum, [value]) => sum + value, 0);
  if (!total) return "";
  const node = element("div.bar");
  node.style.width = `${(100 * total) / whole}%`;
  for (const [value, colour, title] of parts) {
    const part = node.appendChild(element("span"));
    Object.assign(part.style, { width: `${(100 * value) / total}%`, background: colour });
    part.title = title;
  }
  return node;
}

// `columns` are [heading, classes, row => content]. Long tables grow on request.
function table(rows, columns, shown = 12) {
  const body = element("tbody");
  const more = element("button.more");
  const grow = (by) => {
    for (const row of rows.slice(body.rows.length, body.rows.length + by)) {
      body.append(element("tr", columns.map(([, look, cell]) => element(`td.${look}`, cell(row)))));
    }
    const left = rows.length - body.rows.length;
    more.hidden = left === 0;
    more.textContent = left > 200 ? `Show 200 more of ${number(left)}` : `Show ${left} more`;
  };
  more.onclick = () => grow(200);
  grow(shown);
  const head = element("tr", columns.map(([heading, look]) => element(`th.${look}`, heading)));
  const whole = element("table", element("thead", head), body);
  return element("div", element("div.scroll", whole), more);
}
