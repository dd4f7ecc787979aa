// Which step of one pipeline is which step of another. The twin of lineage/query/pipelines.py.

/** The first pipeline's steps and then those that the others add, each with its index in every pipeline. */
export function tracksOf(pipelines) {
  const [first] = pipelines;
  const newTrack = ({ label }) => ({ label, places: pipelines.map(() => undefined), moved: false });
  const tracks = first.map(newTrack);
  const added = new Map();
  pipelines.forEach((steps, number) => {
    const pairs = pairsOf(first, steps);
    const inOrder = longestRising(
      [...steps.keys()].filter((place) => pairs.has(place)).map((place) => pairs.get(place)),
    );
    const uses = new Map();
    steps.forEach((step, place) => {
      let track = tracks[pairs.get(place)];
      if (track) {
        track.moved ||= !inOrder.includes(pairs.get(place));
      } else {
        uses.set(step.kind, (uses.get(step.kind) ?? 0) + 1);
        const key = `${uses.get(step.kind)} ${step.kind}`;
        if (!added.has(key)) added.set(key, newTrack(step));
        track = added.get(key);
      }
      track.places[number] = place;
    });
  });
  return [...tracks, ...added.values()];
}

/** From places in `other` to places in `first`. Equal steps pair before steps that are only of one kind. */
function pairsOf(first, other) {
  const pairs = new Map();
  const freeLeft = () => [...first.keys()].filter((place) => ![...pairs.values()].includes(place));
  const freeRight = () => [...other.keys()].filter((place) => !pairs.has(place));
  for (const key of ["signature", "kind"]) {
    const alike = (left, right) => first[left][key] === other[right][key];
    for (const [left, right] of commonStretches(freeLeft(), freeRight(), alike)) pairs.set(right, left);
    for (const right of freeRight()) {
      const left = freeLeft().find((each) => alike(each, right));
      if (left !== undefined) pairs.set(right, left);
    }
  }
  return pairs;
}

/** The earliest longest common stretch, and the same again on both its sides, as Python's difflib has it. */
function commonStretches(left, right, alike) {
  let [start, otherStart, size] = [0, 0, 0];
  for (const i of left.keys()) {
    for (const j of right.keys()) {
      let length = 0;
      while (
        i + length < left.length &&
        j + length < right.length &&
        alike(left[i + length], right[j + length])
      )
        length++;
      if (length > size) [start, otherStart, size] = [i, j, length];
    }
  }
  if (!size) return [];
  return [
    ...commonStretches(left.slice(0, start), right.slice(0, otherStart), alike),
    ...left.slice(start, start + size).map((place, offset) => [place, right[otherStart + offset]]),
    ...commonStretches(left.slice(start + size), right.slice(otherStart + size), alike),
  ];
}

function longestRising(places) {
  const longest = (chains) => chains.reduce((best, chain) => (chain.length > best.length ? chain : best), []);
  const chains = [];
  for (const place of places)
    chains.push([...longest(chains.filter((chain) => chain.at(-1) < place)), place]);
  return longest(chains);
}
