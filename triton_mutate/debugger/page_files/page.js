// Stepping, and the panes that show one step.

const byId = (id) => document.getElementById(id);
const launches = data.launches.filter((launch) => launch.programs.length);
const at = { launch: null, program: null, step: 0 };
const cursors = new Map(); // by a grid's key, so that each stays where it was left
const pinned = new Set(); // the tiles to draw even if the step does not use them
let grids = new Map(),
  shownFile = null,
  traced = [];
const NONE = [];

function find([launchNumber, programNumber, step]) {
  const launch = launches.find((one) => one.number === launchNumber);
  const program = launch?.programs.find((one) => one.number === programNumber);
  return program && step < program.steps.length ? { launch, program, step } : null;
}

function go(place) {
  Object.assign(at, place);
  at.step = Math.max(Math.min(at.step, at.program.steps.length - 1), 0);
  const step = at.program.steps[at.step],
    focused = document.activeElement.dataset?.key,
    earlier = grids;
  const widths = ["tiles", "tensors"].map((id) => Math.max(byId(id).clientWidth - 16, 64));
  grids = new Map();
  // A grid whose `identity` is unchanged is not drawn again.
  const gridFor = (width) => (identity, cells, heading, cursor) => {
    const made = cells(),
      wanted = cursors.get(made.key) ?? cursor,
      old = earlier.get(identity);
    made.moved = (i) => cursors.set(made.key, i);
    grids.set(identity, old?.cursor === wanted ? old : new Grid(made, heading, width, wanted));
    return grids.get(identity).element;
  };
  showControls(step);
  showSource(step);
  showVariables(step, gridFor(widths[0]));
  showTensors(step, gridFor(widths[1]));
  if (focused)
    [...document.querySelectorAll("[data-key]")]
      .find((one) => one.dataset.key === focused)
      ?.focus({ preventScroll: true });
}

function showControls(step) {
  const options = (id, items, label, chosen) => {
    if (byId(id).items !== items) byId(id).replaceChildren(...items.map((item) => make("option", {}, label(item))));
    Object.assign(byId(id), { items, selectedIndex: items.indexOf(chosen) });
  };
  options("launch", launches, (launch) => launch.text, at.launch);
  options("program", at.launch.programs, (program) => program.ids.join(", "), at.program);
  const { steps, cut } = at.program,
    { programs, count } = at.launch;
  Object.assign(byId("step"), { max: steps.length - 1, value: at.step });
  byId("where").textContent = [
    `Step ${at.step + 1} of ${steps.length}${cut ? " recorded" : ""}`,
    `${step.finished ? "after" : "stopped within"} line ${step.line}`,
    step.trips.length && `trip ${step.trips.join(", ")}`,
    programs.length < count && `the page holds ${programs.length} of ${count} programs`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function showSource(step) {
  const pane = byId("source"),
    key = `${at.launch.number} ${at.program.number} ${step.file}`;
  if (shownFile !== key) {
    const own = at.program.steps.filter((other) => other.file === step.file),
      { lines } = data.files[step.file];
    const runs = new Set(own.map((other) => other.line));
    const first = own.reduce((line, other) => Math.min(line, other.line), Infinity);
    const last = own.reduce((line, other) => Math.max(line, other.last), 0);
    const start = lines.length > 400 ? Math.max(first - 10, 0) : 0,
      end = lines.length > 400 ? last + 10 : Infinity;
    pane.replaceChildren(
      ...lines.slice(start, end).map((text, i) => sourceLine(step.file, start + i + 1, text, runs.has(start + i + 1))),
    );
    byId("source-heading").textContent =
      data.files.length > 1 ? `Source: ${data.files[step.file].name.split("/").at(-1)}` : "Source";
    shownFile = key;
  }
  const marked = new Set(traced.filter((row) => row.file === step.file).map((row) => row.line));
  let current = null;
  for (const line of pane.children) {
    const isCurrent = line.number >= step.line && line.number <= step.last;
    if (isCurrent) (line.setAttribute("aria-current", "step"), (current ??= line));
    else if (line.hasAttribute("aria-current")) line.removeAttribute("aria-current");
    line.classList.toggle("traced", marked.has(line.number));
  }
  const top = current?.offsetTop;
  if (top < pane.scrollTop + 20 || top > pane.scrollTop + pane.clientHeight - 40)
    pane.scrollTop = top - pane.clientHeight / 2;
}

function sourceLine(file, number, text, runs) {
  const parts = [make("span", { class: "number" }, String(number)), make("span", { class: "code" }, text)];
  const line = Object.assign(make(runs ? "button" : "div", { class: "line" }, ...parts), { number });
  if (runs) {
    line.tabIndex = -1;
    line.onclick = () => {
      const visits = visitsOf(at.program, { file, line: number });
      go({ step: visits.find((visit) => visit > at.step) ?? visits[0] });
    };
  }
  return line;
}

const visitsOf = (program, { file, line }) =>
  program.steps.flatMap((step, i) => (step.file === file && step.line === line ? [i] : []));

function showVariables(step, grid) {
  const variables = step.scope.map((number) => ({ number, tile: data.tiles[number] }));
  const rank = ({ tile }) =>
    [step.assigned.includes(tile.name), pinned.has(tile.name), step.read.includes(tile.name), true].indexOf(true);
  const tiles = variables.filter(({ tile }) => tile.shape.length),
    drawn = tiles.filter((one) => rank(one) < 3);
  const draw = (number, tile, title) => {
    const cells = () => tileCells(tile),
      remark = tile.tensor ? `, offsets into ${tile.tensor}` : "";
    return grid(
      `tile ${number}`,
      cells,
      make("h3", {}, title, " ", make("small", {}, tile.kind.replace(/^offsets/, "") + remark)),
      0,
    );
  };
  const addresses = step.accesses
    .map((number) => data.accesses[number])
    .map((access) => {
      const tile = data.tiles[access.offsets];
      return tile.shape.length
        ? draw(access.offsets, tile, `it ${access.verb}`)
        : make("p", { class: "readout" }, `it ${accessText(access, 0)}`);
    });
  const [assigned, used] = [true, false].map((wanted) =>
    drawn
      .filter((one) => (rank(one) === 0) === wanted)
      .sort((a, b) => rank(a) - rank(b))
      .slice(0, 8)
      .map(({ number, tile }) => draw(number, tile, tile.name)),
  );
  byId("tiles").replaceChildren(...assigned, ...addresses, ...used);
  byId("scalars").replaceChildren(
    ...variables
      .filter(({ tile }) => !tile.shape.length)
      .map(({ tile }) =>
        make(
          "div",
          step.assigned.includes(tile.name) ? { class: "assigned" } : {},
          make("dt", {}, tile.name),
          make("dd", {}, laneText(tile, 0)),
        ),
      ),
  );
  byId("others").replaceChildren(
    ...tiles.map(({ tile }) => {
      const button = make(
        "button",
        { "aria-pressed": pinned.has(tile.name), "data-key": `pin ${tile.name}`, title: "Keep in view" },
        tile.name,
      );
      button.onclick = () => (pinned.delete(tile.name) || pinned.add(tile.name), go({}));
      return button;
    }),
  );
}

function tileCells(tile) {
  const flags = reader(tile.flags, tile.shape),
    marks = [NONE, [MARKS.masked], [MARKS.outside], [MARKS.outside]];
  const brief = (lane) => {
    const text = laneText(tile, lane, 4);
    return flags(lane) & OUTSIDE ? `${text}!` : flags(lane) & MASKED ? `(${text})` : text;
  };
  return {
    key: `tile ${tile.name}`,
    shape: tile.shape,
    count: sizeOf(tile.shape),
    brief,
    value: reader(tile.values, tile.shape),
    marks: (lane) => marks[flags(lane)],
    text: (lane) => variableText(tile, lane),
  };
}

// What the step does to each element of a tensor, and the offsets of the lanes that point at none.
function touchesOf(step, number) {
  const inside = new Map(),
    outside = new Map(),
    counts = {};
  for (const access of step.accesses.map((one) => data.accesses[one]).filter((one) => one.tensor === number)) {
    const offsets = data.tiles[access.offsets],
      offsetAt = reader(offsets.values, offsets.shape),
      flagsOf = reader(offsets.flags, offsets.shape);
    data.arrays[access.elements].forEach((element, lane) => {
      const name = flagsOf(lane) & MASKED ? "masked" : element < 0 ? "outside" : access.verb,
        mark = MARKS[name];
      counts[mark.label] = (counts[mark.label] ?? 0) + 1;
      if (name === "outside") outside.set(offsetAt(lane), mark);
      if (element < 0) return;
      const known = (inside.get(element) ?? NONE).filter((other) => other !== MARKS.masked && other !== mark);
      inside.set(element, name === "masked" && known.length ? known : [...known, mark]);
    });
  }
  return { inside, outside: [...outside.keys()].sort((a, b) => a - b), counts };
}

function showTensors(step, grid) {
  const touched = step.accesses.map((one) => data.accesses[one].tensor).filter((number) => number !== null);
  const numbers = new Set([...touched, ...data.outputs.map((output) => output.tensor), ...at.launch.tensors]);
  byId("tensors").replaceChildren(
    ...[...numbers].slice(0, 16).flatMap((number) => {
      const tensor = data.tensors[number],
        output = data.outputs.find((one) => one.tensor === number);
      if (!sizeOf(tensor.shape)) return [];
      const { inside, outside, counts } = touchesOf(step, number),
        identity = `${number} ${touched.includes(number) && step.accesses}`;
      const lanes = Object.entries(counts)
        .map(([label, count]) => `${count} ${label}`)
        .join(", ");
      const isDense = tensor.strides.every(
        (stride, axis) => tensor.shape[axis] === 1 || stride === sizeOf(tensor.shape.slice(axis + 1)),
      );
      const layout =
        `${tensor.dtype}[${tensor.shape.join(", ")}]` + (isDense ? "" : `, strides (${tensor.strides.join(", ")})`);
      const remarks = [layout, lanes && `lanes: ${lanes}`, output && "click a cell for why"]
        .filter(Boolean)
        .join(" · ");
      const key = `tensor ${tensor.name}`,
        first = [...inside].find(([, marks]) => marks[0] !== MARKS.masked)?.[0];
      if (first !== undefined && !inside.has(cursors.get(key)) && document.activeElement.dataset?.key !== key)
        cursors.set(key, first);
      const heading = make("h3", {}, tensor.name, " ", make("small", {}, remarks));
      const parts = [grid(`tensor ${identity}`, () => tensorCells(tensor, inside, output), heading, 0)];
      if (outside.length) {
        const cells = () => ({
          key: `outside ${tensor.name}`,
          shape: [outside.length],
          count: Math.min(outside.length, 256),
          smallest: 7,
          isList: true,
          value: () => 0,
          marks: () => [MARKS.outside],
          text: (i) => `${pointerText(tensor.name, outside[i])} is none of its elements`,
        });
        const span = `${outside.length} offsets from ${outside[0]} to ${outside.at(-1)}`;
        parts.push(
          grid(`outside ${identity}`, cells, make("h3", {}, `outside ${tensor.name} `, make("small", {}, span)), 0),
        );
      }
      return parts;
    }),
  );
}

function tensorCells(tensor, touches, output) {
  const [values, expected, wrong] = [tensor.values, tensor.expected, tensor.wrong].map((number) => data.arrays[number]);
  const marks = (i) => (wrong?.[i] ? [MARKS.wrong, ...(touches.get(i) ?? NONE)] : (touches.get(i) ?? NONE));
  const text = (i) =>
    [
      `${subscripted(tensor.name, i, tensor.shape)} = ${numberText(values[i])}`,
      ...(wrong?.[i] ? [`should be ${numberText(expected[i])}`] : []),
      ...(touches.get(i) ?? NONE).map((mark) => mark.label),
    ].join(", ");
  return {
    key: `tensor ${tensor.name}`,
    shape: tensor.shape,
    count: values.length,
    pale: true,
    smallest: 7,
    value: (i) => values[i],
    marks,
    text,
    choose: output && ((i) => showWhy(whyOf(output, i))),
  };
}

// A why has a summary, rows and notes. A row has a place, texts, the lanes to go to, and the address of its step.
function whyOf(output, element) {
  const tensor = data.tensors[output.tensor],
    name = subscripted(tensor.name, element, tensor.shape);
  const group = output.whys.find((one) => data.arrays[one.elements].includes(element));
  if (!group)
    return {
      summary: `The page does not hold the why of ${name}.`,
      rows: [],
      notes: [`Ask for it with --why '${name}'.`],
    };
  const question = data.arrays[group.elements].indexOf(element),
    isWritten = data.arrays[group.written][question];
  const rows = group.rows
    .filter((row) => data.arrays[row.which][question])
    .map((row) => {
      const facts = row.facts
        .map((fact) => ({ ...fact, lane: data.arrays[fact.lanes][question] }))
        .filter(({ lane }) => lane >= 0);
      const access = (fact) => data.accesses[fact.access];
      return {
        ...row,
        texts: facts.map((fact) =>
          access(fact) ? accessText(access(fact), fact.lane) : variableText(data.tiles[fact.tile], fact.lane),
        ),
        lanes: facts.map((fact) => [data.tiles[access(fact)?.offsets ?? fact.tile].name, fact.lane]),
      };
    });
  let summary = isWritten
    ? `${name} is ${numberText(data.arrays[tensor.values][element])}`
    : `no kernel writes ${name}`;
  if (tensor.expected !== null) {
    const verdict = data.arrays[tensor.wrong][element] ? ", and it should be" : ", which is right: the reference has";
    summary += `${verdict} ${numberText(data.arrays[tensor.expected][element])}`;
  }
  return { summary, rows, notes: isWritten ? [] : ["These lines make the address of the store that comes nearest."] };
}

function firstWhy() {
  const { summary, lines, steps, inputs, notes, element } = data.why;
  const asked = data.tensors.find(
    ({ name, shape }) => name === element?.tensor && shape.length === element.index.length,
  );
  if (asked) cursors.set(`tensor ${asked.name}`, flatOf(element.index, asked.shape));
  const rows = lines.map((line, i) => {
    const place = steps[i] && find(steps[i]),
      step = place?.program.steps[place.step];
    const tiles = step
      ? [...step.scope, ...step.accesses.map((one) => data.accesses[one].offsets)].map((one) => data.tiles[one])
      : [];
    const lanes = line.values.flatMap(({ name, lane }) =>
      tiles
        .filter(
          (tile) => (tile.name === name || step.assigned.includes(tile.name)) && tile.shape.length === lane.length,
        )
        .map((tile) => [tile.name, flatOf(lane, tile.shape)]),
    );
    const file = data.files.findIndex(({ name }) => name === line.file);
    return {
      file,
      line: line.line,
      code: line.code,
      trips: line.trips ?? [],
      step: steps[i],
      texts: line.values.map(({ text }) => text),
      lanes,
    };
  });
  return { summary, rows, notes: [...(inputs.length ? [`It draws on ${inputs.join(", ")}.`] : []), ...notes] };
}

function showWhy({ summary, rows, notes }) {
  const follow = (row) => row.lanes.forEach(([name, lane]) => cursors.set(`tile ${name}`, lane));
  let program = null;
  const lines = rows.flatMap((row, i) => {
    const place = row.step && find(row.step),
      trips = row.trips.length ? [`trip ${row.trips.join(", ")}:`] : [];
    const code =
      row.code ??
      data.files[row.file].lines
        .slice(row.line - 1, row.last)
        .map((text) => text.trim())
        .join(" ");
    const values = row.texts.length ? make("span", { class: "values" }, [...trips, ...row.texts].join("  ")) : "";
    const line = make(
      place ? "button" : "div",
      { class: "line" },
      make("span", { class: "number" }, String(row.line)),
      make("span", { class: "code" }, code, values),
    );
    if (place) line.onclick = () => (follow(row), go(place));
    const isNew = place && place.program !== program;
    program = place?.program ?? program;
    return isNew
      ? [make("p", { class: "note" }, `${place.launch.text}, program ${program.ids.join(", ")}`), line]
      : [line];
  });
  byId("why").replaceChildren(
    make("p", {}, summary),
    ...lines,
    ...notes.map((note) => make("p", { class: "note" }, note)),
  );
  traced = rows;
  rows.forEach(follow);
  const places = rows.map((row) => row.step && find(row.step)).filter(Boolean);
  const last = places.reduce((a, b) => (b.program !== a.program || b.step > a.step ? b : a), places[0]);
  if (launches.length) go(last ?? (at.launch ? {} : { launch: launches.at(-1), program: launches.at(-1).programs[0] }));
}

// In another program, stay on the same run of the same line.
function changeProgram(program) {
  if (!program) return;
  const step = at.program.steps[at.step],
    visits = visitsOf(program, step);
  go({ program, step: visits[visitsOf(at.program, step).indexOf(at.step)] ?? visits.at(-1) ?? at.step });
}

function listen() {
  const neighbour = (by) => changeProgram(at.launch.programs[at.launch.programs.indexOf(at.program) + by]);
  const next = () => go({ step: at.step + 1 }),
    back = () => go({ step: at.step - 1 });
  const toOutput = () =>
    [...byId("tensors").querySelectorAll("canvas")]
      .find((canvas) => canvas.dataset.key === `tensor ${data.tensors[data.outputs[0]?.tensor]?.name}`)
      ?.focus();
  const letters = {
    n: next,
    b: back,
    "]": () => neighbour(1),
    "[": () => neighbour(-1),
    w: () => showWhy(firstWhy()),
    o: toOutput,
  };
  const arrows = { ArrowRight: next, ArrowLeft: back, Home: () => go({ step: 0 }), End: () => go({ step: Infinity }) };
  document.onkeydown = (event) => {
    const action = letters[event.key] ?? (event.target.matches("select, input") ? null : arrows[event.key]);
    if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  };
  byId("next").onclick = next;
  byId("back").onclick = back;
  byId("step").oninput = ({ target }) => go({ step: Number(target.value) });
  byId("program").onchange = ({ target }) => changeProgram(at.launch.programs[target.selectedIndex]);
  byId("launch").onchange = ({ target }) =>
    go({ launch: launches[target.selectedIndex], program: launches[target.selectedIndex].programs[0], step: 0 });
  window.onresize = () => (grids.clear(), go({}));
}

byId("title").textContent = data.title;
const omitted = data.omitted ? [`The page leaves out ${data.omitted} of the launches.`] : [];
byId("remarks").replaceChildren(...[...data.remarks, ...omitted].map((remark) => make("p", {}, remark)));
Object.assign(byId("printed"), { hidden: !data.printed.length, textContent: ["Printed:", ...data.printed].join("\n") });
byId("tile-legend").append(...legend(["masked", "outside", "nan", "infinite"]));
byId("tensor-legend").append(...legend(["reads", "writes", "masked", "outside", "wrong"]).slice(4));
showWhy(firstWhy());
if (data.start && find(data.start)) go(find(data.start));
if (launches.length) listen();
document.body.dataset.ready = "";
