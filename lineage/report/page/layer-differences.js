// Which layers differ between networks. The twin of lineage/query/layers.py.

const MAX_UNFOLDED = 10_000;

/** Pairs of a layer's path and its text in each network, undefined where that network lacks it. */
export function* layerDifferences(networks, path = "layers") {
  const unfolded = networks.map((layers) => byName(layers, networks));
  const stretches = [];
  for (const name of new Set(unfolded.flatMap((each) => [...each.keys()]))) {
    const versions = unfolded.map((each) => each.get(name));
    const tokens = versions.map((layer) => layer?.token);
    if (`${tokens}` === `${stretches.at(-1)?.tokens}`) stretches.at(-1).names.push(name);
    else stretches.push({ versions, tokens, names: [name] });
  }
  for (const { versions, names } of stretches.filter(({ tokens }) => new Set(tokens).size > 1)) {
    const name = [path, names.length > 1 ? `${names[0]}..${names.at(-1)}` : names[0]]
      .filter(Boolean)
      .join(".");
    const texts = versions.map((layer) => layer?.text);
    if (new Set(texts).size > 1) yield [name, texts];
    const present = versions.filter(Boolean).map((layer) => layer.inner());
    for (const [inner, found] of present.length > 1 ? layerDifferences(present, name) : []) {
      yield [inner, versions.map((layer) => layer && found.shift())];
    }
  }
}

/** A folded layer keeps only its first name. The others are counted on, or learnt from another network. */
function byName(layers, networks) {
  const [found, taken] = [new Map(), new Set(layers.map(({ name }) => name))];
  for (const layer of layers) {
    for (let offset = 0; offset < Math.min(layer.repeats, MAX_UNFOLDED); offset++) {
      let name = offset ? nameAfter(layer.name, offset, networks, taken) : layer.name;
      while (found.has(name)) name += "'";
      found.set(name, layer);
    }
  }
  return found;
}

function nameAfter(first, offset, networks, taken) {
  const [, stem, number] = /^(.*?)([0-9]{1,9})$/.exec(first) ?? [];
  const counted = number && `${stem}${Number(number) + offset}`;
  if (counted && !taken.has(counted)) return counted;
  for (const layers of networks) {
    let end = 0;
    const starts = layers.map(({ repeats }) => {
      end += repeats;
      return end - repeats;
    });
    const other = layers[starts.indexOf(starts[layers.findIndex(({ name }) => name === first)] + offset)];
    if (other && !taken.has(other.name)) return other.name;
  }
  return `${first}+${offset}`;
}
