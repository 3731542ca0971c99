// Draws with any vertex and pixel shader that anylane has translated, from their WGSL and their layouts alone.
// It takes constant buffers, RGBA8 textures and samplers. Nothing here knows the scene.

const ARRAYS = { float32: Float32Array, sint32: Int32Array, uint32: Uint32Array };
const SETTERS = { float32: "setFloat32", int32: "setInt32", uint32: "setUint32" };
const DEPTH_FORMAT = "depth24plus";

/** Each stage is `{ code, layout }`. The result draws a frame, given each constant buffer's members by name. */
export async function createRenderer(canvas, vertex, fragment, { vertices, indices, textures, samplers }) {
  const layouts = [vertex.layout, fragment.layout];
  const device = await openDevice(layouts);
  const context = canvas.getContext("webgpu");
  const format = navigator.gpu.getPreferredCanvasFormat();
  context.configure({ device, format });

  const bindings = mergeBindings(layouts);
  const resources = new Map(bindings.map((each) => [each, createResource(device, each, textures, samplers)]));
  const groupCount = Math.max(-1, ...bindings.map((each) => each.group)) + 1;
  const groups = Array.from({ length: groupCount }, (_, group) => {
    const own = bindings.filter((each) => each.group === group);
    const layout = device.createBindGroupLayout({ entries: own.map((each) => each.entry) });
    const entries = own.map((each) => ({ binding: each.binding, resource: resources.get(each) }));
    return { layout, bindGroup: device.createBindGroup({ layout, entries }) };
  });

  const attributes = vertex.layout.vertex_attributes.map(({ name, shaderLocation, format }) => {
    const [scalar, columns = 1] = format.split("x");
    const buffer = upload(device, new ARRAYS[scalar](vertices[name].flat()), GPUBufferUsage.VERTEX);
    return { buffer, layout: { arrayStride: 4 * columns, attributes: [{ shaderLocation, format, offset: 0 }] } };
  });
  const indexBuffer = upload(device, new Uint32Array(indices), GPUBufferUsage.INDEX);

  const stage = ({ code, layout }) => ({ module: device.createShaderModule({ code }), entryPoint: layout.entry_point });
  const pipeline = await device.createRenderPipelineAsync({
    layout: device.createPipelineLayout({ bindGroupLayouts: groups.map((each) => each.layout) }),
    vertex: { ...stage(vertex), buffers: attributes.map((each) => each.layout) },
    fragment: { ...stage(fragment), targets: [{ format }] },
    primitive: { frontFace: "cw" },
    depthStencil: { format: DEPTH_FORMAT, depthWriteEnabled: true, depthCompare: "less" },
  });
  const size = [canvas.width, canvas.height];
  const depth = device.createTexture({ size, format: DEPTH_FORMAT, usage: GPUTextureUsage.RENDER_ATTACHMENT });

  return async (constants) => {
    device.pushErrorScope("validation");
    for (const binding of bindings.filter((each) => each.kind === "constant_buffer")) {
      device.queue.writeBuffer(resources.get(binding).buffer, 0, pack(binding, constants[binding.name]));
    }
    const encoder = device.createCommandEncoder();
    const cleared = { loadOp: "clear", storeOp: "store" };
    const clearedDepth = { depthLoadOp: "clear", depthStoreOp: "discard", depthClearValue: 1 };
    const pass = encoder.beginRenderPass({
      colorAttachments: [{ view: context.getCurrentTexture().createView(), ...cleared }],
      depthStencilAttachment: { view: depth.createView(), ...clearedDepth },
    });
    pass.setPipeline(pipeline);
    groups.forEach((each, group) => pass.setBindGroup(group, each.bindGroup));
    attributes.forEach((each, slot) => pass.setVertexBuffer(slot, each.buffer));
    pass.setIndexBuffer(indexBuffer, "uint32");
    pass.drawIndexed(indices.length);
    pass.end();
    device.queue.submit([encoder.finish()]);
    const [error] = await Promise.all([device.popErrorScope(), device.queue.onSubmittedWorkDone()]);
    if (error) throw new Error(error.message);
  };
}

/** A layout lists only what is above WebGPU's defaults, so most devices are plain ones. */
export async function openDevice(layouts) {
  const adapter = await navigator.gpu?.requestAdapter();
  if (!adapter) throw new Error("this browser has no WebGPU, or the page is not on localhost or HTTPS");
  const requiredLimits = {};
  for (const [name, amount] of layouts.flatMap((each) => Object.entries(each.limits))) {
    requiredLimits[name] = Math.max(amount, requiredLimits[name] ?? 0);
  }
  return adapter.requestDevice({ requiredFeatures: layouts.flatMap((each) => each.features), requiredLimits });
}

/** What both stages use is bound once, for both. A texture that either filters must be filterable. */
function mergeBindings(layouts) {
  const merged = new Map();
  for (const binding of layouts.flatMap((each) => each.bindings)) {
    const place = `${binding.group},${binding.binding}`;
    const other = merged.get(place)?.entry;
    const entry = other?.texture?.sampleType === "float" ? other : binding.entry;
    const visibility = binding.entry.visibility | (other?.visibility ?? 0);
    merged.set(place, { ...binding, entry: { ...entry, visibility } });
  }
  return [...merged.values()];
}

function createResource(device, { kind, name, entry }, textures, samplers) {
  if (kind === "sampler") return device.createSampler(samplers[name]);
  if (kind === "texture") return createTexture(device, textures[name], entry.texture.viewDimension);
  // The hidden parameters stay zero, which is right for a draw with no base vertex or base instance.
  return { buffer: upload(device, new Uint8Array(entry.buffer.minBindingSize), GPUBufferUsage.UNIFORM) };
}

function createTexture(device, { size: [width, height, layers], levels }, dimension) {
  const usage = GPUTextureUsage.TEXTURE_BINDING | GPUTextureUsage.COPY_DST;
  const mipLevelCount = levels.length;
  const texture = device.createTexture({ size: [width, height, layers], format: "rgba8unorm", mipLevelCount, usage });
  levels.forEach((bytes, mipLevel) => {
    const [across, down] = [width, height].map((side) => Math.max(side >> mipLevel, 1));
    const rows = { bytesPerRow: 4 * across, rowsPerImage: down };
    device.queue.writeTexture({ texture, mipLevel }, new Uint8Array(bytes), rows, [across, down, layers]);
  });
  return texture.createView({ dimension });
}

export function upload(device, data, usage) {
  const buffer = device.createBuffer({ size: data.byteLength, usage: usage | GPUBufferUsage.COPY_DST });
  device.queue.writeBuffer(buffer, 0, data);
  return buffer;
}

/** The bytes of a constant buffer. Arrays and matrices are nested lists, and structs are objects. */
function pack({ entry, members }, values) {
  const bytes = new DataView(new ArrayBuffer(entry.buffer.minBindingSize));
  const write = (member, value, offset, axis = 0) => {
    if (axis < member.shape.length) {
      value.forEach((item, index) => write(member, item, offset + index * member.strides[axis], axis + 1));
    } else if (member.dtype) {
      bytes[SETTERS[member.dtype]](offset, value, true);
    } else {
      member.members.forEach((each) => write(each, value[each.name], offset + each.offset));
    }
  };
  members.forEach((each) => write(each, values[each.name], each.offset));
  return bytes.buffer;
}
