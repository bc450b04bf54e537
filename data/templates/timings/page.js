// Fills the page's sections. One that has nothing to say stays hidden.

const model = readModel(JSON.parse(byId("data").textContent));
const { build, total } = model;
let chart = null;

const projectOf = (turn) => (build.projects.length > 1 ? turn.project : "");
const placeOf = (turn) => dotted(projectOf(turn), turn.variant);
const kindSwatch = (turn) => swatch(model.colours.get(turn.kind));
const stepCell = (turn) => [kindSwatch(turn), labelOf(turn), element("small", placeOf(turn))];
const column = (heading, key, format, look = "number") =>
  [heading, look, (row) => orDash(row[key], format)];

function fill(id, introduction, ...content) {
  byId(id).hidden = false;
  byId(id).append(element("p.muted", introduction), ...content);
}

function kindsBar(turns, whole) {
  const part = ({ seconds, first: { kind } }) =>
    [seconds, model.colours.get(kind), `${kind}: ${duration(seconds)}`];
  return bar(totalsBy(turns, (turn) => turn.kind).map(part), whole);
}

function highlight(passes, { pressed = null, text = "" } = {}) {
  for (const button of byId("legend").children) {
    button.setAttribute("aria-pressed", button === pressed);
  }
  if (byId("search").value !== text) byId("search").value = text;
  chart.highlight(passes);
}

// A name that shows its steps in the timeline.
function link(text, { turns, seconds }) {
  if (!seconds) return text;
  const button = element("button.link", text);
  button.title = "Show in the timeline";
  button.onclick = () => {
    const own = new Set(turns);
    highlight((turn) => own.has(turn), { text });
    chart.fit();
    byId("timeline").scrollIntoView({ behavior: "smooth" });
  };
  return button;
}

function showHeader() {
  const name = build.projects.length > 3 ? count(build.projects.length, "project")
                                         : build.projects.join(", ");
  document.title = `${name}: build timings`;
  byId("title").replaceChildren(name, element(`span.result.${build.result}`, build.result));
  const ended = new Date(build.ended * 1000).toLocaleString([], {
    dateStyle: "medium", timeStyle: "short" });
  byId("subtitle").append(dotted(
    "Build timings", model.variants.length && count(model.variants.length, "variant"), ended));
  byId("footer").append(dotted(
    `kernmill ${build.version}`, `The same timeline for Perfetto is in ${build.trace}`));
}

function showFigures() {
  const figure = (name, value, note) =>
    element("div.figure", name, element("b", value), element("small", note));
  const others = FATES.slice(1).filter((fate, i) => i < 2 || total[fate]);
  byId("figures").append(
    figure("Wall time", duration(build.seconds), `${duration(build.first)} of it setup`),
    figure("CPU time", duration(build.cpuSeconds),
           build.farm ? "of this machine" : "of kernmill and all its tools"),
    figure("Core use", orDash(total.secondsHere, (s) => percent(s, build.jobs * build.seconds)),
           `of ${count(build.jobs, "core")}, held by steps`),
    figure("Peak memory", orDash(model.peak, size), `of ${size(build.memoryLimit)} allowed`),
    figure("Steps run", number(total.ran),
           others.map((fate) => `${number(total[fate])}\u00a0${fate}`).join(", ")),
    figure("Saved by sharing", orDash(total.saved, duration),
           total.saved ? `${percent(total.saved, total.saved + total.seconds)} of the work`
                       : "no step was shared"));
  if (!build.farm) return;
  byId("figures").append(figure("On the farm", count(total.remote, "step"),
    `${size(build.farm.uploaded)} up, ${size(build.farm.downloaded)} down`));
}

function describe(item) {
  if (item.time !== undefined) {
    return [element("b", size(item.bytes)), element("small", `in use at ${duration(item.time)}`)];
  }
  const span = `${duration(item.end - item.start)}, from ${duration(item.start)}`;
  if (item.phase) return [element("b", item.phase), element("small", item.note), span];
  const fates = {
    cached: "Waited for another build, and took its result",
    failed: "Failed",
    declined: "A shortcut that was given up",
    stopped: "Cut short",
  };
  const remark = dotted(fates[item.fate], item.critical && "On the critical path",
                        item.sharers && `Shared with ${count(item.sharers, "other step")}`);
  const why = item.fate === "ran" ? element("small", `Why it ran: ${item.note}`)
                                  : element("pre", item.note);
  return [kindSwatch(item), element("b", labelOf(item)), element("small", placeOf(item)),
          element("p", dotted(span, item.remote && "on the farm, queue included",
                              item.memory && size(item.memory))),
          remark && element("p", remark), item.note && why];
}

function showTip(item, event) {
  const tip = byId("tip");
  tip.hidden = !item;
  if (!item) return;
  tip.replaceChildren(...describe(item).filter(Boolean));
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = event.clientY + 24 + tip.offsetHeight < clientHeight;
  const top = fitsBelow ? event.clientY + 18 : event.clientY - 12 - tip.offsetHeight;
  const left = Math.min(event.clientX + 12, clientWidth - tip.offsetWidth - 8);
  Object.assign(tip.style, { left: `${Math.max(8, left)}px`, top: `${Math.max(0, top)}px` });
}

function showTimeline() {
  if (!model.lanes.length) {
    return fill("idle", total.cached ? `${count(total.cached, "result")} came from the cache.`
                                     : "There was nothing to compile.");
  }
  byId("timeline").hidden = false;
  chart = new Chart(byId("chart"), model, showTip);
  const key = (mark, name, passes) => {
    const button = byId("legend").appendChild(element("button", mark, name));
    button.setAttribute("aria-pressed", false);
    button.onclick = () => button.getAttribute("aria-pressed") === "true"
      ? highlight(null) : highlight(passes, { pressed: button });
  };
  for (const { first, seconds } of model.kinds) {
    if (seconds) key(kindSwatch(first), first.kind, (turn) => turn.kind === first.kind);
  }
  if (total.wasted) key(element("span.swatch.wasted"), "came to nothing", isWaste);
  if (total.failed) key(swatch(LIGHT_RED), "failed", (turn) => turn.fate === "failed");
  byId("search").oninput = ({ target: { value: text } }) => {
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    const passes = (turn) => {
      turn.words ??= [labelOf(turn), turn.project, turn.variant, turn.fate, turn.remote ? "farm" : ""]
        .join(" ").toLowerCase();
      return words.every((word) => turn.words.includes(word));
    };
    highlight(words.length ? passes : null, { text });
  };
  byId("zoom-in").onclick = () => chart.zoom(0.5);
  byId("zoom-out").onclick = () => chart.zoom(2);
  byId("zoom-all").onclick = () => chart.fit();
}

function showFailures() {
  const failed = model.turns.filter((turn) => turn.fate === "failed");
  const faults = totalsBy(failed, (turn) => `${turn.project}\0${labelOf(turn)}\0${turn.note}`);
  if (!faults.length) return;
  fill("failures", "The steps that needed these never started, and are not shown.", table(faults, [
    ["Step", "name", ({ first, turns }) => [
      element("b", labelOf(first)),
      element("small", placeOf(first), turns.length > 1 && ` and ${turns.length - 1} more`),
      element("pre", first.note)]],
    column("Time", "seconds", duration),
  ], 3));
}

function blockedNote({ shortcut, reason, archs, variants }, unit) {
  const scope = dotted(archs.join(", "),
                       variants < unit.variants && `in ${variants} of ${unit.variants} variants`);
  return element("div.blocked", element("b", `no ${shortcut}`), element("code", reason),
                 scope && element("small", scope));
}

function showUnits() {
  const units = model.units.filter((unit) => unit.seconds || unit.blocked.length);
  const blocked = units.filter((unit) => unit.blocked.length);
  if (!units.length) return;
  const matters = (unit) => unit.blocked.length || unit.seconds >= total.seconds / 100;
  const tableOf = (rows) => table(rows, [
    ["Unit", "name", (unit) => [
      link(unit.first.unit, unit), element("small", projectOf(unit.first)),
      ...unit.blocked.map((fallback) => blockedNote(fallback, unit))]],
    column("Time", "seconds", duration),
    ["", "graph", (unit) => kindsBar(unit.turns, units[0].seconds)],
    ...(total.wasted ? [column("Wasted", "wasted", duration, "number.extra")] : []),
    column("Memory", "memory", size, "number.extra"),
    column("Ran", "ran", number, "number.extra"),
    column("Shared", "shared", number, "number.extra"),
    column("Cached", "cached", number, "number.extra"),
  ], Math.min(12, rows.findLastIndex(matters) + 1) || 12);
  fill("units", `Over all variants${blocked.length ? ", with what blocked a shortcut" : ""}.`,
       tableOf(units));
  const filter = byId("only-blocked");
  filter.hidden = !blocked.length || blocked.length === units.length;
  filter.lastChild.append(`Only with a blocked shortcut (${number(blocked.length)})`);
  filter.onchange = ({ target }) =>
    byId("units").lastChild.replaceWith(tableOf(target.checked ? blocked : units));
}

function showKinds() {
  if (!model.kinds.length) return;
  fill("kinds", "A shared step took the result of an equal one in this build; a cached step, " +
                "that of an earlier build.", table(model.kinds, [
    ["Kind", "name", (kind) => [kindSwatch(kind.first), link(kind.first.kind, kind)]],
    column("Time", "seconds", duration),
    ["", "graph", (kind) => kindsBar(kind.turns, model.kinds[0].seconds)],
    column("Of all", "seconds", (seconds) => percent(seconds, total.seconds), "number.extra"),
    column("Memory", "memory", size, "number.extra"),
    column("Ran", "ran", number),
    ...(build.farm ? [column("On the farm", "remote", number)] : []),
    column("Shared", "shared", number),
    column("Cached", "cached", number),
  ], 30));
}

// "took 3 cicc, 1 host from x", for the variants that saved this one the most.
function lenders(variant) {
  const sources = variant.turns.map((turn) => turn.source).filter(Boolean);
  const totals = totalsBy(sources, placeOf);
  const lines = totals.slice(0, 2).map(({ first, turns }) => {
    const kinds = totalsBy(turns, (turn) => turn.kind);
    const what = kinds.map((kind) => `${number(kind.turns.length)} ${kind.first.kind}`).join(", ");
    const own = placeOf(first) === placeOf(variant.first);
    return `from ${own ? "its own steps" : placeOf(first)}: ${what}`;
  });
  if (totals.length > 2) lines.push(`and from ${count(totals.length - 2, "more variant")}`);
  return lines.map((line) => element("small", line));
}

function showVariants() {
  if (model.variants.length < 2 || !total.seconds) return;
  const [spent, spared] = ["var(--muted)", "#62cf8e"];
  const most = model.variants.reduce((max, one) => Math.max(max, one.seconds + one.saved), 0);
  fill("variants", "A shared step's time counts for the variant that ran it, and as saved for " +
                   "the others.", table(model.variants, [
    ["Variant", "name", (variant) => [link(placeOf(variant.first), variant), ...lenders(variant)]],
    column("Time", "seconds", duration),
    column("Saved", "saved", duration),
    [[swatch(spent), "spent\u2003", swatch(spared), "saved"], "graph",
     ({ seconds, saved }) =>
       bar([[seconds, spent, "spent"], [saved, spared, "saved"]], most)],
    column("Ran", "ran", number, "number.extra"),
    column("Shared", "shared", number, "number.extra"),
    column("Cached", "cached", number, "number.extra"),
  ]));
}

function showPath() {
  const { turns, seconds } = model.path;
  if (!turns.length) return;
  const longest = turns.reduce((max, turn) => Math.max(max, turn.seconds), 0);
  fill("path", `Each of these steps needs the one before, so with any number of cores they take ` +
               `${duration(seconds)}. All steps together took ` +
               `${duration(build.last - build.first)} on ${count(build.jobs, "core")}` +
               `${build.farm ? " and the farm" : ""}.`,
       table(turns, [
         ["Step", "name", stepCell],
         column("Time", "seconds", duration),
         ["", "graph", (turn) => kindsBar([turn], longest)],
         ["Start", "number", (turn) => duration(turn.start)],
       ]));
}

function showWaste() {
  const turns = model.turns.filter((turn) => isWaste(turn) && turn.seconds);
  if (!turns.length) return;
  fill("waste", `${duration(total.wasted)}, or ${percent(total.wasted, total.seconds)} of the ` +
                `steps' time, went to shortcuts that were given up and steps that were cut short.`,
       table(turns.sort((a, b) => b.seconds - a.seconds), [
         ["Step", "name", (turn) => [...stepCell(turn), element("pre", turn.note)]],
         ["Outcome", "number.extra", (turn) => turn.fate],
         column("Time", "seconds", duration),
       ], 5));
}

showHeader();
showFigures();
showFailures();
showTimeline();
showUnits();
showKinds();
showVariants();
showPath();
showWaste();
