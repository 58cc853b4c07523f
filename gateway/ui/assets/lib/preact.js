// The view library. Its module builds import each other by bare names, which would take an inline
// import map, so index.html loads the builds that define globals.
//
// In an html`...` template, a string only ever becomes a text node or an attribute's value.
export const {h, render} = globalThis.preact;
export const {useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState} = globalThis.preactHooks;
export const html = globalThis.htm.bind(h);

// A value outside the views. A view that calls `use` is drawn again whenever it is set.
export function shared(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener({});
    },
    use() {
      const [, redraw] = useState();
      useLayoutEffect(() => {
        listeners.add(redraw);
        return () => listeners.delete(redraw);
      }, []);
      return value;
    },
  };
}
