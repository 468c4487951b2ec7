// The system's Chromium: $CHROMIUM, or else the one on PATH.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export function launch() {
  const onPath = process.env.PATH?.split(delimiter).map((dir) => join(dir, "chromium"));
  const executablePath = process.env.CHROMIUM || onPath?.find(existsSync);
  if (!executablePath) throw new Error("Install Chromium, or name a browser in CHROMIUM.");
  const offline = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
  ];
  const loopbackOnly = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
  // This replaces Playwright's list. The first three would start two more processes for each window.
  const unused = [
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "SpareRendererForSitePerProcess",
    "AimEnabled",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "DialMediaRouteProvider",
    "HttpsUpgrades",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "Translate",
  ];
  return chromium.launch({
    executablePath,
    args: [
      "--disable-gpu",
      "--no-first-run",
      `--disable-features=${unused}`,
      ...offline,
      loopbackOnly,
    ],
  });
}
