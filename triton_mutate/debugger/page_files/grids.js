// Heat maps. Lightness gives the value and a pattern gives each mark, so nothing depends on colour.

const RAMP = [
  [30, 24, 90],
  [44, 92, 148],
  [38, 158, 140],
  [140, 212, 90],
  [250, 240, 130],
];
const PAPER = [255, 255, 255],
  INK = [0, 0, 0],
  RED = [176, 0, 32];
const GAP = 8,
  TALLEST = 264,
  LARGEST_CELL = 22;

// Whether a pixel is inked: from its place (u, v) in a cell of `side` pixels, and (x, y) on the canvas.
const isCross = (u, v, side) => Math.abs(u - v) < side / 9 || Math.abs(u + v - side + 1) < side / 9;
const fromCentre = (u, v, side) => [Math.abs(u - (side - 1) / 2) / side, Math.abs(v - (side - 1) / 2) / side];
const MARKS = {
  reads: { label: "read", ink: INK, test: (u, v, side) => Math.hypot(...fromCentre(u, v, side)) < 0.24 },
  writes: { label: "written", ink: INK, test: (u, v, side) => Math.max(...fromCentre(u, v, side)) > 0.34 },
  masked: { label: "masked", ink: [120, 120, 120], paper: PAPER, test: (u, v, side, x, y) => (x + y) % 4 === 0 },
  outside: { label: "overrun", ink: PAPER, paper: RED, test: isCross },
  wrong: { label: "wrong", ink: RED, paper: PAPER, test: isCross },
  nan: { label: "NaN", ink: RED, paper: PAPER, test: (u, v, side, x) => x % 4 === 0 },
  infinite: { label: "±∞", ink: [150, 150, 150], paper: PAPER, test: (u, v, side, x, y) => y % 4 === 0 },
};
Object.values(MARKS).forEach((mark, number) => (mark.number = number));
MARKS.updates = MARKS.writes;

const pixelOf = (colour) => new Uint32Array(Uint8Array.of(...colour, 255).buffer)[0];

const [SHADES, PALE_SHADES] = [false, true].map((pale) =>
  Array.from({ length: 256 }, (_, step) => {
    const position = (step / 256) * (RAMP.length - 1),
      low = Math.floor(position);
    const colour = RAMP[low].map((part, i) => part + (RAMP[low + 1][i] - part) * (position - low));
    return pixelOf(pale ? colour.map((part) => 140 + part * 0.45) : colour);
  }),
);

const shade = (share, pale) => (pale ? PALE_SHADES : SHADES)[Math.min(Math.max(Math.floor(share * 256), 0), 255)];

// The pixels that marks put on a cell, and 0 where its shade shows. Patterns repeat every 4 pixels of the canvas.
const stencils = new Map();

function stencilOf(marks, side, x, y) {
  const key = marks.reduce((key, mark) => key * 8 + mark.number, 1) * 512 + side * 16 + x * 4 + y;
  if (!stencils.has(key)) {
    const paper = marks.find((mark) => mark.paper)?.paper;
    const pixel = (_, i) => {
      const u = i % side,
        v = Math.floor(i / side);
      const colour = marks.findLast((mark) => mark.test(u, v, side, x + u, y + v))?.ink ?? paper;
      return colour ? pixelOf(colour) : 0;
    };
    stencils.set(key, Uint32Array.from({ length: side * side }, pixel));
  }
  return stencils.get(key);
}

function paintCell(image, left, top, side, colour, marks) {
  const pixels = (image.pixels ??= new Uint32Array(image.data.buffer)),
    width = image.width;
  const inner = side > 5 ? side - 1 : side,
    stencil = stencilOf(marks, inner, left % 4, top % 4);
  for (let v = 0, i = 0; v < inner; v++) {
    for (let u = 0, at = (top + v) * width + left; u < inner; u++) pixels[at + u] = stencil[i++] || colour;
  }
}

function legend(names) {
  const swatch = (colour, marks, label) => {
    const canvas = make("canvas", { width: 14, height: 14, "aria-hidden": true }),
      image = new ImageData(14, 14);
    paintCell(image, 0, 0, 14, colour, marks);
    canvas.getContext("2d").putImageData(image, 0, 0);
    return make("span", {}, canvas, label);
  };
  const ends = [swatch(shade(0), [], "low"), swatch(shade(1), [], "high")];
  return [...ends, ...names.map((name) => swatch(shade(0.5, true), [MARKS[name]], MARKS[name].label))].flatMap(
    (one) => [one, " "],
  );
}

// `cells` has: key, shape, count, value(i), marks(i), text(i); and perhaps pale, smallest, brief(i) and choose(i).
// The last axis runs across. Rows that don't fit go on in panels to the right, and the rest follow the cursor.
class Grid {
  constructor(cells, heading, width, cursor) {
    this.cells = cells;
    this.cursor = Math.min(cursor, cells.count - 1);
    this.lay(width);
    this.canvas = make("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": `${heading.textContent}; arrows move`,
    });
    this.canvas.dataset.key = cells.key;
    this.readout = make("p", { class: "readout", "aria-live": "polite" });
    this.window = make("p", { class: "note" }, make("span", {}), ...this.pagers());
    this.numbers = make("table", {});
    this.element = make("div", { class: "grid" }, heading, this.canvas, this.window, this.readout, this.numbers);
    this.canvas.onmousemove = (event) => this.read(this.cellAt(event) ?? this.cursor);
    this.canvas.onmouseleave = () => this.read(this.cursor);
    this.canvas.onclick = (event) => this.cellAt(event) !== null && this.moveTo(this.cellAt(event), true);
    this.canvas.onkeydown = (event) => this.press(event);
    this.findRange();
    this.draw();
  }

  lay(width) {
    const { shape, count, smallest = 2 } = this.cells;
    this.columns =
      shape.length > 1
        ? shape.at(-1)
        : Math.min(count, count > 512 ? 64 : 32, 2 ** Math.floor(Math.log2(width / smallest)));
    this.rows = Math.ceil(count / this.columns);
    for (this.side = LARGEST_CELL; ; this.side--) {
      this.across = Math.max(Math.min(this.columns, Math.floor(width / this.side)), 1);
      this.down = Math.min(this.rows, Math.floor(TALLEST / this.side));
      const fitting = Math.max(Math.floor((width + GAP) / (this.across * this.side + GAP)), 1);
      this.panels = Math.min(fitting, Math.ceil(this.rows / this.down));
      if (this.side <= smallest || (this.across === this.columns && this.panels * this.down >= this.rows)) break;
    }
  }

  pagers() {
    const sideways = [
      ["←", "left", -this.across],
      ["→", "right", this.across],
    ];
    const page = this.columns * this.down * this.panels,
      upright = [
        ["↑", "up", -page],
        ["↓", "down", page],
      ];
    const wanted = [...(this.across < this.columns ? sideways : []), ...(page < this.cells.count ? upright : [])];
    return wanted.map(([sign, way, by]) => {
      const button = make("button", { "aria-label": `Page ${way}`, tabindex: -1 }, sign);
      button.onclick = () => this.moveTo(this.cursor + by, false);
      return button;
    });
  }

  findRange() {
    ((this.low = Infinity), (this.high = -Infinity));
    for (let i = 0, step = Math.ceil(this.cells.count / 32768); i < this.cells.count; i += step) {
      const value = this.cells.value(i);
      if (!Number.isFinite(value) || this.cells.marks(i).some((mark) => mark === MARKS.masked)) continue;
      ((this.low = Math.min(this.low, value)), (this.high = Math.max(this.high, value)));
    }
  }

  draw() {
    const { cells, side, across, down, panels, columns } = this,
      panelWidth = across * side + GAP;
    // The window stays where it is for as long as the cursor is in it.
    const start = (old, at, shown, size) =>
      at >= old && at < old + shown ? old : Math.max(Math.min(at - (shown >> 2), size - shown), 0);
    this.top = start(this.top ?? 0, Math.floor(this.cursor / columns), down * panels, this.rows);
    this.left = start(this.left ?? 0, this.cursor % columns, across, columns);
    const image = new ImageData(panels * panelWidth - GAP, down * side);
    const bottom = Math.min(this.rows, this.top + down * panels),
      right = Math.min(columns, this.left + across);
    let cursor;
    for (let row = this.top; row < bottom; row++) {
      const x = Math.floor((row - this.top) / down) * panelWidth,
        y = ((row - this.top) % down) * side;
      for (let column = this.left, i = row * columns + column; column < right && i < cells.count; column++, i++) {
        const value = cells.value(i);
        let marks = cells.marks(i);
        if (!Number.isFinite(value) && !marks.includes(MARKS.masked)) {
          marks = [Number.isNaN(value) ? MARKS.nan : MARKS.infinite, ...marks];
        }
        const share =
          this.high > this.low && Number.isFinite(value) ? (value - this.low) / (this.high - this.low) : 0.5;
        paintCell(image, x + (column - this.left) * side, y, side, shade(share, cells.pale), marks);
        if (i === this.cursor) cursor = [x + (column - this.left) * side, y];
      }
    }
    ((this.canvas.width = image.width), (this.canvas.height = image.height));
    const context = this.canvas.getContext("2d");
    context.putImageData(image, 0, 0);
    for (const [colour, inset] of [
      ["#fff", -2.5],
      ["#e0008a", -1.5],
      ["#e0008a", -0.5],
    ]) {
      context.strokeStyle = colour;
      context.strokeRect(cursor[0] + inset, cursor[1] + inset, side - 2 * inset - 1, side - 2 * inset - 1);
    }
    const ends = [this.top * columns + this.left, Math.min((bottom - 1) * columns + right, cells.count) - 1];
    const isPart = ends[0] > 0 || ends[1] < sizeOf(cells.shape) - 1;
    this.window.hidden = !isPart || Boolean(cells.isList);
    this.window.firstChild.textContent = `showing ${ends.map((i) => subscripted("", i, cells.shape)).join(" to ")} `;
    this.read(this.cursor);
    if (cells.brief) this.tabulate();
  }

  // The numbers around the cursor.
  tabulate() {
    const { cells } = this,
      columns = cells.shape.at(-1),
      rows = cells.count / columns;
    const around = (at, size, count) => {
      const first = Math.max(Math.min(at - (count >> 1), size - count), 0);
      return Array.from({ length: Math.min(count, size) }, (_, i) => first + i);
    };
    const shown = around(this.cursor % columns, columns, 4);
    const cell = (i) => make("td", i === this.cursor ? { class: "cursor" } : {}, cells.brief(i));
    const label = (row) => make("th", {}, subscripted("", row, cells.shape.slice(0, -1)));
    this.numbers.replaceChildren(
      make("tr", {}, make("th", {}), ...shown.map((column) => make("th", {}, `[${column}]`))),
      ...around(Math.floor(this.cursor / columns), rows, 3).map((row) =>
        make("tr", {}, label(row), ...shown.map((column) => cell(row * columns + column))),
      ),
    );
  }

  read(i) {
    this.readout.textContent = this.cells.text(i);
  }

  cellAt({ offsetX, offsetY }) {
    const panelWidth = this.across * this.side + GAP,
      within = Math.floor((offsetX % panelWidth) / this.side);
    const row = this.top + Math.floor(offsetX / panelWidth) * this.down + Math.floor(offsetY / this.side);
    const i = row * this.columns + this.left + within;
    return within >= 0 && within < this.across && this.left + within < this.columns && i >= 0 && i < this.cells.count
      ? i
      : null;
  }

  moveTo(i, chosen) {
    this.cursor = Math.max(Math.min(i, this.cells.count - 1), 0);
    this.draw();
    this.cells.moved?.(this.cursor);
    if (chosen) this.cells.choose?.(this.cursor);
  }

  press(event) {
    const page = this.columns * this.down * this.panels;
    const moves = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -this.columns,
      ArrowDown: this.columns,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
      Enter: 0,
      " ": 0,
    };
    if (event.key === "Escape") this.canvas.blur();
    if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    this.moveTo(this.cursor + moves[event.key], moves[event.key] === 0);
  }
}
