"""Time the viewer's plots in Chromium: view_plot.py ENTRIES FOLDER.

The store is that of view_seek.py. In a window of 1,440 x 800, each of its first 14 tracks is
plotted over the whole recording. A plot lasts from the click on its track until the browser's first
frame after its lines are drawn. It prints the median and the worst, in milliseconds.
"""

import asyncio
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from view_seek import viewer

sys.path.append(str(Path(__file__).parents[2] / "python/tests"))
from support.browser import chromium, until

ROWS = 'document.querySelectorAll("#tracks [role=option]")'
PLOT = f"""async (index) => {{
  const frame = () => new Promise(requestAnimationFrame);
  const start = performance.now();
  {ROWS}[index].click();
  while (document.querySelector("#plots figure").ariaBusy !== "false") await frame();
  await frame();
  const time = performance.now() - start;
  const canvas = document.querySelector("#plots canvas");
  const {{ data }} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const colored = data.filter((red, at) => at % 4 === 0 && Math.abs(red - data[at + 1]) > 70);
  {ROWS}[index].click();
  return [time, colored.length];
}}"""


async def plot_times(address: str, profile: Path) -> list[float]:
    async with chromium(profile) as page:
        await page.open(address + "#panels=tracks", 1440, 800)
        await until(lambda: page.evaluate(f"{ROWS}.length >= 14"))
        times = []
        for index in range(14):
            call = {"expression": f"({PLOT})({index})", "awaitPromise": True, "returnByValue": True}
            time, colored = (await page.call("Runtime.evaluate", **call))["result"]["value"]
            assert colored > 1000, "no line was drawn"
            times.append(time)
        return times


if __name__ == "__main__":
    entries, folder = int(sys.argv[1]), Path(sys.argv[2])
    with (
        viewer(folder, entries, 1) as address,
        TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        times = asyncio.run(plot_times(address, Path(profile)))
    print(statistics.median(times), max(times))
