
// Follows the explorer's own code on the site, and plays the kernel's part from stored scenes.
window.showExplorer = ({ setup, scenes }) => {
  for (const [name, tensor] of scenes.flatMap((scene) => Object.entries(scene.tensors))) {
    tensor.bytes = (name === "mask" ? Uint8Array : Float32Array).from(tensor.numbers);
  }
  const state = { _setup: { ...setup, words: [] }, _scene: scenes[0], _reply: { error: "" } };
  const model = {
    get: (name) => state[name],
    on: (_, answered) => (model.answered = answered),
    send(request) {
      const { text, view, layer } = { ...state._scene, ...request };
      const layers = scenes.filter((scene) => scene.text === text && scene.view === view);
      state._scene = layers.find((scene) => scene.layer === Math.min(layer, layers.length - 1));
      model.answered();
    },
  };
  const el = element("div", "stored-explorer");
  document.currentScript.after(el);
  widget.render({ model, el });
  if (setup.sentences.length) el.append(element("small", "", setup.texts.stored));
};
