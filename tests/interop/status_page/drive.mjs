// Uses the status page as an operator would, and prints what it showed:
// drive.mjs BROWSER ADMIN_URL TOKEN PATH DAEMON_PID. With SCREENSHOTS=FOLDER, it keeps pictures there.
import { chromium } from 'playwright-core';

const [executablePath, admin, token, path, daemon] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
page.setDefaultTimeout(60_000);
const seen = { errors: [], outside: [], too_wide: [] };
page.on('pageerror', (error) => seen.errors.push(error.message));
page.on('console', (message) => message.text().includes('Content Security') && seen.errors.push(message.text()));
page.on('request', (request) => request.url().startsWith(`${admin}/`) || seen.outside.push(request.url()));
// The reader's clock is years wrong.
await page.addInitScript('Date.now = () => 1e12');

const enter = async (field, text) => {
  await page.fill(field, text);
  await page.press(field, 'Enter');
};
const shows = (text) => page.getByText(text).first().waitFor();
const polled = () => page.waitForResponse(/v1\/status/);
const post = (call, data) =>
  page.request.post(`${admin}/v1/${call}`, { data, headers: { authorization: `Bearer ${token}` } }).then((answer) => answer.json());
const look = async (name) => {
  for (const width of [390, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    if (process.env.SCREENSHOTS) {
      await polled().then(polled);
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}.png`, fullPage: true });
    }
    if (await page.evaluate('document.documentElement.scrollWidth') > width) seen.too_wide.push(name);
  }
};

await page.goto(admin);
await enter('#token', '“ключ”');
await shows('That token is wrong');
await page.reload();
await enter('#token', token);
await page.locator('#freshness polyline').first().waitFor({ state: 'attached' });
seen.overview = await page.innerText('#content');
await look('overview');

const link = await page.locator('#failures a').first().elementHandle();
await link.focus();
const time = await page.innerText('#failures time');
await page.locator('#failures time', { hasNotText: time }).first().waitFor();
seen.keeps_focus = await link.evaluate((element) => element === element.ownerDocument.activeElement);

for (const [view, text] of [['pages', 'current'], ['crawlers', 'Most requested'], ['audit', 'missing title']]) {
  await page.click(`nav a[href$=${view}]`);
  await page.locator(`#${view}-view`).getByText(text).first().waitFor();
  seen[view] = await page.innerText(`#${view}`);
  await look(view);
}
await page.getByText('missing title').click();
await shows('With the finding missing_title');
await page.selectOption('#filter select', 'held');
await shows('No page matches');

await enter('#url', '/no/such/page');
await shows('The first crawler gets a new render');
await page.dblclick('#target td b');
await enter('#url', path);
await page.click('#snapshots summary');
await page.locator('#snapshots pre:not(:empty)').waitFor();
seen.target = await page.innerText('#target');
await look('target');
seen.injected = await page.locator('main img, main script').count();

await page.click('#refresh');
await shows('Queued');
for (let done = false; !done;) {
  for (const { url, lease } of (await post('leases', { wait_ms: 1000 })).jobs) {
    await post('leases/results', { results: [{ lease, error: 'on purpose' }] });
    done ||= url.endsWith(path);
  }
}
await shows('Failed: the worker says: on purpose');

process.kill(Number(daemon), 'SIGSTOP');
try {
  await shows(/^Not answering, last heard \d+ s ago$/);
} finally {
  process.kill(Number(daemon), 'SIGCONT');
}
await page.locator('#silence').waitFor({ state: 'hidden' });
await shows('failing to render');

console.log(JSON.stringify(seen));
await browser.close();
