// Runs in the page of an older vuer, ahead of its client, and fills that client's gaps.

{
  // The client has one camera, outside the scene. This moves it as the scene asks.
  function SceneCamera({ position = [0, 5, 10], lookAt = [0, 0, 0], fov = 60, near, far }) {
    const { camera, controls, invalidate } = FIBER.useThree();
    const up = VUER.useSceneStore((page) => page.up) ?? [0, 1, 0];
    React.useEffect(() => {
      if (!controls) return;
      Object.assign(camera, { fov, near: near ?? 0.1, far: far ?? 2000 });
      camera.up.fromArray(up);
      camera.position.fromArray(position);
      camera.updateProjectionMatrix();
      controls.target.fromArray(lookAt);
      controls.update();
      invalidate();
    }, [camera, controls, JSON.stringify([position, lookAt, fov, near, far, up])]);
    return null;
  }

  function PerspectiveCamera({ makeDefault, ...lens }) {
    return makeDefault ? React.createElement(SceneCamera, { fov: 50, ...lens }) : null;
  }

  // `rgb` is an address, or the bytes of an image file.
  function NewerImage({ rgb, aspect = 1, position, rotation, scale, visible }) {
    const [map, setMap] = React.useState();
    React.useEffect(() => {
      if (!rgb) return;
      const url = typeof rgb === "string" ? rgb : URL.createObjectURL(new Blob([rgb]));
      new THREE.TextureLoader()
        .loadAsync(url)
        .then((texture) => setMap(Object.assign(texture, { colorSpace: THREE.SRGBColorSpace })))
        .finally(() => URL.revokeObjectURL(url));
    }, [rgb]);
    React.useEffect(() => () => map?.dispose(), [map]);
    if (!map) return null;
    return React.createElement(
      "mesh",
      { position, rotation, scale, visible },
      React.createElement("planeGeometry", { args: [aspect, 1] }),
      React.createElement("meshBasicMaterial", { map, side: THREE.DoubleSide, toneMapped: false }),
    );
  }

  // A tag that the client lacks would stop it from drawing anything.
  function Unknown({ position, rotation, scale, children }) {
    const elements = children.filter((child) => typeof child !== "string");
    return React.createElement("group", { position, rotation, scale }, elements);
  }

  const isUnknown = (tag) => typeof tag === "string" && /^[A-Z]/.test(tag) && !(tag in THREE);
  const additions = new Proxy(
    { SceneCamera, PerspectiveCamera, NewerImage },
    { get: (own, tag) => own[tag] ?? (isUnknown(tag) ? Unknown : undefined) },
  );

  // It draws only when the scene changes, so meshes and textures would wait for that to be seen.
  new PerformanceObserver(() => {
    for (const delay of [100, 1000]) setTimeout(() => window.FIBER?.invalidate(), delay);
  }).observe({ type: "resource" });

  let client;
  Object.defineProperty(window, "VUER", {
    get: () => client,
    set(value) {
      client = value;
      // The client looks among its plug-ins for each tag that is not its own.
      Object.setPrototypeOf(value.CONTRIB_COMPONENT_LIST ?? {}, additions);
    },
  });

  // It has no `hideUI`, and its panel would cover the scene.
  const address = new URL(location);
  if (!address.searchParams.has("collapseMenu")) address.searchParams.set("collapseMenu", "true");
  history.replaceState(null, "", address);
  const hidden = ['a[target="_top"]'];
  if (address.searchParams.get("hideUI") === "true") hidden.push('[class^="leva-"]', "button");
  document.head.appendChild(document.createElement("style")).textContent =
    `${hidden} { display: none !important }`;
}
