"""The HTML page, in a real browser."""

import json
import os

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests import programs
from tests.unit.fake_cloud import KVM_TRAITS, TCG_TRAITS, stock

HOSTILE = '"><img src=//x.invalid onerror=alert(1)></script>{{7*7}}'


@pytest.fixture(scope='module')
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = programs.find('chromium')
    for flag in (
        'headless',
        'disable-background-networking',
        'disable-component-update',
        'disable-gpu',
        'disable-quic',
        'disable-sync',
        'host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost',
        'no-first-run',
    ):
        options.add_argument(f'--{flag}')
    if os.geteuid() == 0:
        options.add_argument('--no-sandbox')
    options.set_capability(
        'goog:loggingPrefs', {'browser': 'ALL', 'performance': 'ALL'}
    )
    service = webdriver.ChromeService(programs.find('chromedriver'))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def page(browser, openstack, tmp_path):
    """Open a new report. It must log nothing and load nothing else."""
    path = tmp_path / 'report.html'

    def load(*options, code=0, width=1280):
        result = openstack(
            'hypervisor report --file', path, *options, output=None
        )
        assert (result.code, result.out) == (code, ''), result.err
        browser.execute_cdp_cmd(
            'Emulation.setDeviceMetricsOverride',
            {
                'width': width,
                'height': 900,
                'deviceScaleFactor': 1,
                'mobile': False,
            },
        )
        browser.get('about:blank')
        browser.get_log('performance')
        browser.get(path.as_uri())
        return browser

    yield load
    events = [
        json.loads(e['message'])['message']
        for e in browser.get_log('performance')
    ]
    assert {
        event['params']['request']['url']
        for event in events
        if event['method'] == 'Network.requestWillBeSent'
    } - {'data:,'} == {path.as_uri()}
    assert browser.get_log('browser') == []


def texts(browser, selector):
    elements = browser.find_elements(By.CSS_SELECTOR, selector)
    return [element.text for element in elements if element.is_displayed()]


def click(browser, title):
    browser.find_element(
        By.XPATH, f'//table[@id="hosts"]//button[.="{title}"]'
    ).click()


@pytest.fixture
def fleet(cloud):
    for name, used in (('cmp1', 90), ('cmp2', 9), ('cmp10', 100)):
        memory = {'MEMORY_MB': stock(100, used)}
        cloud.add_host(
            name, TCG_TRAITS if name == 'cmp2' else KVM_TRAITS, memory
        )
    cloud.add_host('blank', resources={'VCPU': stock(4)})


def test_sorting(fleet, page):
    browser = page()
    click(browser, 'Memory used')
    assert texts(browser, '#hosts tbody th') == [
        'cmp2.test',
        'cmp1.test',
        'cmp10.test',
        'blank.test',
    ]
    click(browser, 'Memory used')
    assert texts(browser, '#hosts tbody th') == [
        'cmp10.test',
        'cmp1.test',
        'cmp2.test',
        'blank.test',
    ]
    click(browser, 'Hypervisor')
    assert texts(browser, '#hosts tbody th') == [
        'blank.test',
        'cmp1.test',
        'cmp2.test',
        'cmp10.test',
    ]


def test_filtering(fleet, page):
    browser = page()
    browser.find_element(By.CSS_SELECTOR, '[data-table=hosts]').send_keys(
        'CMP tcg'
    )
    assert texts(browser, '#hosts tbody th') == ['cmp2.test']
    assert texts(browser, '#all-hosts output') == ['1 of 4']

    browser.find_element(By.CSS_SELECTOR, '.map a').click()
    assert texts(browser, 'tr:target th') == ['cmp10.test']


def test_hostile_names_stay_text(cloud, page):
    cloud.add_host('cmp', TCG_TRAITS, hypervisor_hostname=HOSTILE)
    cloud.add_aggregate('zone', ['cmp'], availability_zone=HOSTILE)
    cloud.add_flavor(f'{HOSTILE}\u202e')
    browser = page()
    assert texts(browser, 'tbody th') == [f'{HOSTILE}\\u202e', HOSTILE]
    assert texts(browser, '#map h3') == [HOSTILE]
    assert not browser.find_elements(By.TAG_NAME, 'img')
    assert len(browser.find_elements(By.TAG_NAME, 'script')) == 1


def test_more_reserved_than_there_is(cloud, openstack, tmp_path):
    cloud.add_host('cmp', resources={'MEMORY_MB': stock(8, 4, reserved=9)})
    path = tmp_path / 'report.html'
    openstack('hypervisor report --file', path, output=None)
    assert 'over capacity' in path.read_text()


def test_an_incomplete_report_says_so_first(cloud, fleet, page):
    cloud.fail('placement', 503)
    browser = page(code=4)
    (banner,) = texts(browser, 'header + .incomplete')
    assert 'Placement cannot be reached' in banner
    assert len(texts(browser, '.map .unknown')) == 4


@pytest.mark.parametrize('width', [360, 1280])
def test_the_demo_fits_the_window(page, width):
    browser = page('--facts', 'demo', width=width)
    assert texts(browser, 'summary')[0].startswith('fail')
    root = browser.find_element(By.TAG_NAME, 'html')
    assert root.get_property('scrollWidth') == root.get_property('clientWidth')


def test_printing_unfolds_the_findings(page):
    browser = page('--facts', 'demo')
    assert not texts(browser, '.findings')
    browser.print_page()
    assert (
        len(texts(browser, '.findings')) == len(texts(browser, 'summary')) > 0
    )


def test_print_repeats_no_finding_and_breaks_no_id(page):
    browser = page('--facts', 'demo', width=700)
    browser.print_page()
    browser.execute_cdp_cmd('Emulation.setEmulatedMedia', {'media': 'print'})
    try:
        assert not texts(browser, '.gist')
        words = browser.execute_script(
            "return [...document.querySelectorAll('.word')].map("
            '(word) => [word.textContent, word.getClientRects().length])'
        )
    finally:
        browser.execute_cdp_cmd('Emulation.setEmulatedMedia', {'media': ''})
    assert ['--host=node-57', 1] in words
    assert {lines for _, lines in words} == {1}


@pytest.mark.parametrize('width', [360, 1280])
def test_the_forecast_is_drawn(page, openstack, width):
    browser = page('--facts', 'demo', width=width)
    rows = openstack('hypervisor forecast --facts demo').json
    days = [r['Days Left'] for r in rows if r['Zone'] == 'az-a']
    first = min(day for day in days if day is not None)
    assert (
        f'About {first:,} days left' in texts(browser, '#forecast article')[0]
    )
    chart = browser.find_element(By.CSS_SELECTOR, '.chart').rect
    past, ahead = (
        browser.find_element(By.CSS_SELECTOR, f'.chart .{name}').rect
        for name in ('past', 'ahead')
    )
    assert past['width'] > 10 and past['height'] > 0
    assert (
        past['x']
        < ahead['x']
        < ahead['x'] + ahead['width']
        <= chart['x'] + chart['width'] + 1
    )
