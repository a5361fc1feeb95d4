// Unpacks what page.py packed, and reads lanes and elements from it.

const MASKED = 1,
  OUTSIDE = 2,
  NO_ADDRESS = -2;
const ARRAY_TYPES = { uint8: Uint8Array, int32: Int32Array, float32: Float32Array, float64: Float64Array };

async function unpack(text) {
  const binary = atob(text),
    packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const unpacked = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, length)));
  let offset = 8 + length;
  unpacked.arrays = unpacked.arrays.map(([dtype, bytes]) => {
    const array = new ARRAY_TYPES[dtype](buffer, offset, bytes / ARRAY_TYPES[dtype].BYTES_PER_ELEMENT);
    offset += Math.ceil(bytes / 8) * 8;
    return array;
  });
  return unpacked;
}

const data = await unpack(document.getElementById("data").textContent);

const sizeOf = (shape) => shape.reduce((size, side) => size * side, 1);

function indexOf(flat, shape) {
  const index = [];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    index[axis] = flat % shape[axis];
    flat = Math.floor(flat / shape[axis]);
  }
  return index;
}

const flatOf = (index, shape) => index.reduce((flat, at, axis) => flat * shape[axis] + at, 0);
const subscripted = (name, flat, shape) => name + (shape.length ? `[${indexOf(flat, shape).join(", ")}]` : "");

// A function from a lane to its value. `lanes` may lack the repeats along some axes of `shape`.
function reader(lanes, shape) {
  if (!lanes) return () => 0;
  const array = data.arrays[lanes.array];
  if (array.length === sizeOf(shape)) return (lane) => array[lane];
  return (lane) =>
    array[
      flatOf(
        indexOf(lane, shape).map((at, axis) => at % lanes.shape[axis]),
        lanes.shape,
      )
    ];
}

function numberText(value, digits = 6) {
  if (Number.isNaN(value)) return "nan";
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  if (Number.isSafeInteger(value)) return String(value);
  const size = Math.abs(value);
  return size < 1e-4 || size >= 1e6 ? value.toExponential(digits - 1) : String(Number(value.toPrecision(digits)));
}

const pointerText = (tensor, offset) => `${tensor} ${offset < 0 ? "-" : "+"} ${Math.abs(offset)}`;
const flagsAt = (tile, lane) => reader(tile.flags, tile.shape)(lane);

function laneText(tile, lane, digits) {
  if (tile.text !== undefined) return tile.text;
  const value = reader(tile.values, tile.shape)(lane);
  if (tile.isBool) return value ? "True" : "False";
  return tile.tensor && !digits ? pointerText(tile.tensor, value) : numberText(value, digits);
}

function variableText(tile, lane) {
  const flags = flagsAt(tile, lane);
  const remark = flags & OUTSIDE ? " (outside it)" : flags & MASKED ? " (masked)" : "";
  return `${subscripted(tile.name, lane, tile.shape)} = ${laneText(tile, lane)}${remark}`;
}

function accessText(access, lane) {
  const offsets = data.tiles[access.offsets],
    flags = flagsAt(offsets, lane);
  const element = data.arrays[access.elements][lane],
    tensor = data.tensors[access.tensor];
  const place = element >= 0 ? subscripted(tensor.name, element, tensor.shape) : laneText(offsets, lane);
  const value = access.values === null ? "" : laneText(data.tiles[access.values], lane);
  const subject = offsets.shape.length ? subscripted("lane ", lane, offsets.shape) + " " : "";
  if (flags & MASKED) return `${subject}is masked` + (access.verb === "reads" ? `; it gives ${value}` : "");
  if (flags & OUTSIDE) return `${subject}${access.verb} ${place}, which is outside the tensor`;
  return `${subject}${access.verb} ${place}` + (value && ` ${access.verb === "updates" ? "with" : "="} ${value}`);
}

// The user's text reaches the page only through this, as text nodes.
function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
