// The timeline and the memory curve, on one canvas so that 50,000 steps stay quick.

// The index of the first item that passes, in a list where all later ones do.
function firstWhere(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Chart {
  static GUTTER = 62;
  static AXIS = 22;
  static MEMORY = 96;

  // `onPoint` gets what lies under the pointer, or null, and the event.
  constructor(canvas, model, onPoint) {
    Object.assign(this, { canvas, model, onPoint, pen: canvas.getContext("2d") });
    this.from = 0;
    this.to = model.build.seconds;
    this.matches = null;
    this.layOut();
    this.listen();
    new ResizeObserver(() => this.draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  layOut() {
    const { build, lanes, path } = this.model;
    const phase = (name, start, end, note) => ({ phase: name, start, end, note });
    const phases = [
      phase("setup", 0, build.first, "Reading projects, preparing toolchains and planning steps"),
      phase("output", build.last, build.seconds, "Writing the variants and trimming the cache"),
    ];
    const height = Math.max(4, Math.min(34, Math.floor(448 / lanes.length)));
    const every = 2 ** Math.max(0, Math.ceil(Math.log2(14 / height)));
    const critical = [phases[0], ...path.turns, phases[1]];
    this.rows = [{ name: "critical", top: Chart.AXIS, height: 22, items: critical }];
    lanes.forEach(({ name: label, turns: items }, i) => {
      const name = i % every === 0 ? label : "";
      this.rows.push({ name, top: Chart.AXIS + 32 + i * height, height, items });
    });
    this.memoryTop = Chart.AXIS + 32 + lanes.length * height + 26;
    this.height = this.memoryTop + Chart.MEMORY + 6;
    this.canvas.style.height = `${this.height}px`;
  }

  get scale() { return (this.canvas.clientWidth - Chart.GUTTER) / (this.to - this.from); }
  timeAt(x) { return this.from + (x - Chart.GUTTER) / this.scale; }

  show(from, to) {
    const whole = this.model.build.seconds;
    const length = Math.min(whole, Math.max(to - from, 0.005));
    this.from = Math.max(0, Math.min(from, whole - length));
    this.to = this.from + length;
    this.redraw();
  }

  zoom(factor, at = (this.from + this.to) / 2) {
    if (factor < 1 && this.to - this.from < 0.0051) return;
    this.show(at - (at - this.from) * factor, at + (this.to - at) * factor);
  }

  pan(pixels) { this.show(this.from + pixels / this.scale, this.to + pixels / this.scale); }
  fit() { this.show(0, Infinity); }

  // Dims the steps that do not pass; null dims none.
  highlight(passes) {
    this.matches = passes && new Set(this.model.turns.filter(passes));
    this.redraw();
  }

  itemAt(x, y) {
    if (x < Chart.GUTTER) return null;
    const time = this.timeAt(x);
    if (y >= this.memoryTop) {
      const { samples } = this.model;
      const sample = samples[firstWhere(samples, ([at]) => at > time) - 1];
      return { time, bytes: sample ? sample[1] : 0 };
    }
    const items = this.rows.find((row) => y >= row.top && y < row.top + row.height)?.items ?? [];
    const next = firstWhere(items, (item) => item.end >= time);
    // A step narrower than a pixel is still within reach.
    const reach = 2 / this.scale;
    if (items[next]?.start <= time + reach) return items[next];
    return items[next - 1]?.end >= time - reach ? items[next - 1] : null;
  }

  point(item, event) {
    if (item !== this.pointed) this.redraw();
    this.pointed = item;
    this.onPoint(item, event);
  }

  listen() {
    const on = (name, handler) => this.canvas.addEventListener(name, handler, { passive: false });
    const pointAt = (event) => this.point(this.itemAt(event.offsetX, event.offsetY), event);
    on("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.drag = [event.offsetX, event.offsetX];
      this.canvas.setPointerCapture(event.pointerId);
      pointAt(event);
    });
    on("pointermove", (event) => {
      if (!this.drag) return pointAt(event);
      this.drag[1] = event.offsetX;
      if (Math.abs(this.drag[1] - this.drag[0]) > 5) this.point(null);
      this.redraw();
    });
    on("pointerup", () => {
      const [left, right] = (this.drag ?? [0, 0]).sort((a, b) => a - b);
      this.drag = null;
      if (right - left > 5) this.show(this.timeAt(left), this.timeAt(right));
      this.redraw();
    });
    on("pointercancel", () => {
      this.drag = null;
      this.redraw();
    });
    // A finger leaves as soon as it lifts, before its owner has read anything.
    on("pointerleave", (event) => event.pointerType !== "touch" && this.point(null));
    addEventListener("scroll", () => this.point(null));
    on("dblclick", () => this.fit());
    on("wheel", (event) => {
      const [x, y] = [event.deltaX, event.deltaY].map((d) => d * (event.deltaMode ? 30 : 1));
      if (event.ctrlKey || event.metaKey) this.zoom(1.004 ** y, this.timeAt(event.offsetX));
      else if (event.shiftKey || Math.abs(x) > Math.abs(y)) this.pan(x || y);
      else return;
      event.preventDefault();
      pointAt(event);
    });
    const keys = {
      ArrowLeft: () => this.pan(-80), ArrowRight: () => this.pan(80), 0: () => this.fit(),
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2),
    };
    on("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
  }

  redraw() { this.frame ||= requestAnimationFrame(() => this.draw()); }

  draw() {
    const { canvas, pen } = this;
    this.frame = 0;
    this.width = canvas.clientWidth;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    this.theme = Object.fromEntries(["text", "muted", "line", "lane", "accent", "bad"].map(
      (name) => [name, style.getPropertyValue(`--${name}`)]));
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    const { from, scale } = this;
    this.x = (time) => Chart.GUTTER + (time - from) * scale;
    this.hatch = this.hatchPattern();
    this.drawAxis();
    for (const row of this.rows) this.drawRow(row);
    this.drawMemory();
    if (this.drag) {
      pen.globalAlpha = 0.2;
      this.box(this.theme.accent, this.drag[0], 0, this.drag[1] - this.drag[0], this.height);
    }
  }

  box(fill, x, y, width, height) {
    this.pen.fillStyle = fill;
    this.pen.fillRect(x, y, width, height);
  }

  label(fill, text, x, y, align = "left") {
    Object.assign(this.pen, { fillStyle: fill, textAlign: align });
    this.pen.fillText(text, x, y);
  }

  hatchPattern() {
    const tile = Object.assign(element("canvas"), { width: 8, height: 8 });
    const pen = Object.assign(tile.getContext("2d"), { strokeStyle: DARK_RED, lineWidth: 2 });
    pen.stroke(new Path2D("M-2 2L2-2M0 8L8 0M6 10L10 6"));
    return this.pen.createPattern(tile, "repeat");
  }

  drawAxis() {
    const steps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60,
                   120, 300, 600, 900, 1800, 3600];
    const step = steps.find((s) => s * this.scale >= 72) ?? 3600 * Math.ceil(0.02 / this.scale);
    const digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
    for (let i = Math.ceil(this.from / step); i * step <= this.to; ++i) {
      const x = Math.round(this.x(i * step));
      const text = step >= 60 ? `${(i * step) / 60} min` : `${(i * step).toFixed(digits)} s`;
      this.box(this.theme.line, x, 4, 1, this.height - 10);
      if (x + 4 + this.pen.measureText(text).width > this.width) continue;
      this.label(this.theme.muted, text, x + 4, 10);
    }
  }

  drawRow({ name, top, height: pitch, items }) {
    const { pen, theme } = this;
    const height = pitch - (pitch > 12 ? 2 : 1);
    this.label(theme.muted, name, Chart.GUTTER - 8, top + height / 2, "right");
    this.box(theme.lane, Chart.GUTTER, top, this.width, height);
    let painted = 0;
    let paintedDim = false;
    for (let i = firstWhere(items, (item) => item.end >= this.from); i < items.length; ++i) {
      const item = items[i];
      if (item.start > this.to) break;
      const left = Math.floor(Math.max(Chart.GUTTER, this.x(item.start)));
      const right = Math.max(left + 1, Math.floor(Math.min(this.width, this.x(item.end))));
      const dim = this.matches !== null && !this.matches.has(item);
      // Of the steps within one pixel, one is drawn, and a highlighted one if there is any.
      if (right <= painted && (dim || !paintedDim)) continue;
      [painted, paintedDim] = [right, dim];
      pen.globalAlpha = dim ? 0.15 : 1;
      this.drawItem(item, left, top, right - left - (right - left > 3 ? 1 : 0), height);
    }
    pen.globalAlpha = 1;
  }

  drawItem(item, left, top, width, height) {
    const { pen, theme } = this;
    const colour = item.phase ? theme.line : this.model.colours.get(item.kind);
    this.box(item.fate === "failed" ? LIGHT_RED : colour, left, top, width, height);
    if (isWaste(item)) this.box(this.hatch, left, top, width, height);
    if (item === this.pointed || item.fate === "failed") {
      pen.strokeStyle = item === this.pointed ? theme.text : DARK_RED;
      pen.lineWidth = 2;
      pen.strokeRect(left + 1, top + 1, Math.max(0, width - 2), height - 2);
    }
    if (width < 34 || height < 12 || pen.globalAlpha < 1) return;
    const file = item.unit?.split("/").pop();
    const texts = item.phase ? [item.phase] : [labelOf({ ...item, unit: file }),
                                               `${item.kind} ${file}`, item.kind];
    const text = texts.find((choice) => pen.measureText(choice).width < width - 10);
    if (!text) return;
    // Stripes would hide the letters.
    if (isWaste(item)) {
      this.box(colour, left + 3, top + height / 2 - 7, pen.measureText(text).width + 4, 14);
    }
    this.label(item.phase ? theme.muted : "#10141b", text, left + 5, top + height / 2 + 0.5);
  }

  drawMemory() {
    const { pen, theme, memoryTop: top } = this;
    const { samples, peak, build: { memoryLimit: limit } } = this.model;
    // A far limit would flatten the curve.
    const near = limit <= peak * 4;
    const ceiling = Math.max(near ? limit : 0, peak, 2 ** 20);
    const bottom = top + Chart.MEMORY;
    const y = (bytes) => bottom - (Chart.MEMORY * bytes) / ceiling;
    const next = firstWhere(samples, ([time]) => time > this.from);
    let level = samples[next - 1]?.[1] ?? 0;
    const curve = new Path2D(`M${Chart.GUTTER} ${y(level)}`);
    for (let i = next; i < samples.length && samples[i][0] < this.to;) {
      const x = Math.ceil(this.x(samples[i][0]));
      let most = 0;
      curve.lineTo(x, y(level));
      for (; i < samples.length && this.x(samples[i][0]) <= x; ++i) {
        level = samples[i][1];
        most = Math.max(most, level);
      }
      curve.lineTo(x, y(most));
      curve.lineTo(x, y(level));
    }
    curve.lineTo(this.width, y(level));
    Object.assign(pen, { strokeStyle: theme.accent, fillStyle: theme.accent, lineWidth: 1.25 });
    pen.lineJoin = "bevel";
    pen.stroke(curve);
    curve.lineTo(this.width, bottom);
    curve.lineTo(Chart.GUTTER, bottom);
    pen.globalAlpha = 0.16;
    pen.fill(curve);
    pen.globalAlpha = 1;
    this.label(theme.muted, size(ceiling), Chart.GUTTER - 8, top, "right");
    this.label(theme.muted, "memory", Chart.GUTTER - 8, (top + bottom) / 2, "right");
    this.label(theme.muted, "0", Chart.GUTTER - 8, bottom - 2, "right");
    const note = `limit ${size(limit)}${near ? "" : ", far above"}`;
    this.label(near ? theme.bad : theme.muted, note, this.width - 2, top - 9, "right");
    for (let x = Chart.GUTTER; near && x < this.width; x += 8) {
      this.box(theme.bad, x, Math.round(y(limit)), 4, 1);
    }
    if (this.pointed?.time) this.box(theme.text, this.x(this.pointed.time), top, 1, Chart.MEMORY);
  }
}
