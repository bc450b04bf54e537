// The embedded data as objects, and the totals that the page shows.

// Light enough for dark labels in either theme. Red is kept for waste.
const PALETTE = ["#5b9cf0", "#f2a541", "#4fbf9f", "#b48cf0", "#ee8fc0", "#a9c94f", "#58c7e3",
                 "#e3cf55", "#c49a78", "#8f9df5", "#6fcf73", "#d7a9d9", "#8fb8b5", "#f0b9a0"];
const OTHER_COLOUR = "#a3abb8";
const [LIGHT_RED, DARK_RED] = ["#ff7178", "#b81d25"];
// These keep their colours from build to build; other kinds take those that are left.
const USUAL_KINDS = ["cicc", "ptxas", "cudafe++", "host", "cxx", "preprocess", "link"];

const FATES = ["ran", "shared", "cached", "declined", "failed", "stopped"];
const isWaste = (turn) => turn.fate === "declined" || turn.fate === "stopped";
const labelOf = (turn) => [turn.kind, turn.unit, turn.detail].filter(Boolean).join(" ");

function readTurns({ build, texts, turns: rows }) {
  const turns = rows.map((row) => {
    const [kind, project, variant, unit, detail, fate, note] = row.slice(0, 7).map((i) => texts[i]);
    const [start, end, lane, memory, source] = row.slice(7);
    return { kind, project, variant, unit, detail, fate, note, start, end, lane, memory, source,
             remote: build.lanes[lane] === "farm", seconds: end - start, sharers: 0, critical: false };
  });
  for (const turn of turns) {
    if (turn.source === null) continue;
    turn.source = turns[turn.source];
    turn.source.sharers += 1;
  }
  return turns;
}

function totalOf(turns) {
  const total = { turns, first: turns[0], seconds: 0, saved: 0, wasted: 0, memory: 0,
                  remote: 0, secondsHere: 0 };
  for (const fate of FATES) total[fate] = 0;
  for (const turn of turns) {
    total[turn.fate] += 1;
    total.seconds += turn.seconds;
    if (!turn.remote) total.secondsHere += turn.seconds;
    if (turn.remote && turn.fate === "ran") total.remote += 1;
    total.memory = Math.max(total.memory, turn.memory);
    if (turn.source) total.saved += turn.source.seconds;
    if (isWaste(turn)) total.wasted += turn.seconds;
  }
  return total;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Costliest first.
function totalsBy(turns, keyOf) {
  return [...groupBy(turns, keyOf).values()].map(totalOf).sort((a, b) => b.seconds - a.seconds);
}

function coloursOf(kinds) {
  const names = kinds.map((total) => total.first.kind);
  const spare = PALETTE.filter((_, i) => !names.includes(USUAL_KINDS[i]));
  const colour = (name) => PALETTE[USUAL_KINDS.indexOf(name)] ?? spare.shift() ?? OTHER_COLOUR;
  return new Map(names.map((name) => [name, colour(name)]));
}

// Gives each unit its blocked shortcuts, one for each reason.
function attachFallbacks(units, fallbacks) {
  const byUnit = groupBy(fallbacks, (fallback) => fallback.source);
  for (const unit of units) {
    const variants = new Set(unit.turns.map((turn) => turn.variant));
    const own = (byUnit.get(unit.first.unit) ?? [])
      .filter(({ project }) => project === unit.first.project);
    const reasons = groupBy(own, ({ shortcut, reason }) => `${shortcut}\0${reason}`);
    unit.variants = variants.size;
    unit.blocked = [...reasons.values()].map((same) => ({
      ...same[0],
      archs: [...new Set(same.map(({ arch }) => arch))].filter(Boolean),
      variants: new Set(same.map(({ variant }) => variant)).size,
    }));
  }
}

function readModel(data) {
  const turns = readTurns(data);
  const path = data.build.criticalPath.map((index) => turns[index]);
  for (const turn of path) turn.critical = true;
  const kinds = totalsBy(turns, (turn) => turn.kind);
  const units = totalsBy(turns, (turn) => `${turn.project}\0${turn.unit}`);
  attachFallbacks(units, data.build.fallbacks);
  const byLane = groupBy(turns, (turn) => turn.lane);
  const lanesAt = (place) => data.build.lanes.flatMap((at, i) => (at === place ? [i] : []))
    .map((lane, i) => ({ name: `${place} ${i + 1}`, turns: byLane.get(lane) ?? [] }));
  const lanes = [...lanesAt("core"), ...lanesAt("farm")];
  const total = totalOf(turns);
  return {
    build: data.build, turns, lanes, kinds, units, total,
    path: totalOf(path),
    variants: totalsBy(turns, (turn) => `${turn.project}\0${turn.variant}`),
    colours: coloursOf(kinds),
    samples: data.memory,
    // A short step can peak between two samples.
    peak: data.memory.reduce((most, [, bytes]) => Math.max(most, bytes), total.memory),
  };
}
