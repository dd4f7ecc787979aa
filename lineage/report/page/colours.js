import { state, update } from "./state.js";

// From the worst run to the best, which stands out most against the page. Lightness alone tells the order.
const LIGHT = ["#f3b94d", "#7cc47f", "#22a2a8", "#2b66b8", "#3a1d87"];
const DARK = ["#64479e", "#3a78c2", "#22aaa8", "#7fd46b", "#fde74c"];
const UNRANKED = "#8b93a1";
const SHADES = 32;

const shades = (stops) =>
  Array.from({ length: SHADES }, (_, shade) => {
    const at = (shade / SHADES) * (stops.length - 1);
    const [from, to] = [stops[Math.floor(at)], stops[Math.floor(at) + 1]];
    const channel = (colour, index) => Number.parseInt(colour.slice(index, index + 2), 16);
    const mixed = [1, 3, 5].map((i) =>
      Math.round(channel(from, i) * (1 - (at % 1)) + channel(to, i) * (at % 1)),
    );
    return `rgb(${mixed.join(" ")})`;
  });

const [light, dark] = [shades(LIGHT), shades(DARK)];

/** By rank, so that one diverged run does not give all the others the same colour. */
export function colourOf(run) {
  const standing = state.metric?.standings[run];
  if (standing === undefined) return UNRANKED;
  return (state.dark ? dark : light)[Math.min(SHADES - 1, Math.floor(standing * SHADES))];
}

export const gradient = () => `linear-gradient(to right, ${(state.dark ? DARK : LIGHT).join(", ")})`;

export const MAX_PICKED = 8;

const colourNumber = (place) => (state.colours.length === state.picked.length ? state.colours[place] : place);

export const pickedColour = (run) => `var(--pick-${colourNumber(state.picked.indexOf(run))})`;

/** Runs that stay picked keep their colours, and new ones take those that are free. */
export function pick(picked) {
  const kept = picked.map((run) =>
    state.picked.includes(run) ? colourNumber(state.picked.indexOf(run)) : undefined,
  );
  const free = [...Array(MAX_PICKED).keys()].filter((number) => !kept.includes(number));
  update({ picked, colours: kept.map((number) => number ?? free.shift()) });
}
