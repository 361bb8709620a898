// Uses the status page as an operator would, and prints what it showed: drive.mjs BROWSER ADMIN_URL TOKEN PATH
import { chromium } from 'playwright-core';

const [executablePath, admin, token, path] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
page.setDefaultTimeout(60_000);
const seen = { errors: [], outside: [] };
page.on('pageerror', (error) => seen.errors.push(error.message));
page.on('console', (message) => message.text().includes('Content Security') && seen.errors.push(message.text()));
page.on('request', (request) => request.url().startsWith(`${admin}/`) || seen.outside.push(request.url()));

const enter = async (field, text) => {
  await page.fill(field, text);
  await page.press(field, 'Enter');
};
await page.goto(admin);
await enter('#token', 'wrong');
await page.getByText('That token is wrong').waitFor();
await enter('#token', token);
await page.locator('#freshness polyline').first().waitFor({ state: 'attached' });
seen.overview = await page.innerText('#overview');

await enter('#url', '/no/such/page');
await page.getByText('is not a target').waitFor();
await enter('#url', path);
await page.click('#snapshots summary');
await page.locator('#snapshots pre:not(:empty)').waitFor();
seen.target = await page.innerText('#target');
seen.injected = await page.locator('main img, main script').count();
await page.click('#refresh');
await page.getByText('Queued').waitFor();

console.log(JSON.stringify(seen));
await browser.close();
