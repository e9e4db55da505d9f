"""The words that the names of columns are made of, and how a name is split into them."""

import re
import unicodedata


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Who an event belongs to. These three lists are ordered, the likeliest first.
SUBJECTS = (  # noqa: SIM905
    "user usr customer cust client member visitor shopper buyer purchaser player patient person "
    "subscriber household student learner guest passenger rider donor borrower cardholder consumer "
    "viewer listener reader kunde kunden nutzer benutzer mitglied cliente usuario utilisateur "
    "utente klant"
).split()
HANDLES = (  # noqa: SIM905
    "account acct konto compte cuenta conta iban email mail login profile contact requester "
    "loyalty card cc wallet msisdn cookie distinct phone mobile device handset imei idfa gaid"
).split()
OTHER_PEOPLE = (  # noqa: SIM905
    "author reviewer editor owner poster actor creator reporter caller sender payer driver athlete "
    "participant subject employee worker by"
).split()
STAFF = _set(  # a `cashier_user` is not the one whom a sale is about
    "cashier clerk staff employee operator admin moderator assignee assigned rep salesperson"
)
ANONYMOUS = _set("anonymous anon pseudo")
GADGETS = _set("device phone mobile handset")  # alone, these name a model more often than a device
SERVERS = _set("s server dst dest destination target upstream edge local host")

IDS = _set("id ids uid uuid guid key no nr nummer pk fk ref sku upc ean asin isbn gtin ip")
# These add nothing to whom a name is about, as in `hashed_customer_number`.
FILLERS = (IDS - {"ip"}) | _set(
    "number num numero name code cod codigo hash hashed token unique full external ext global "
    "primary address addr remote pseudo anonymous anon c cs"
)
# What events are about. Whole numbers with such a name are codes, and they are never the user.
THINGS = _set(
    "item product article artikel produkt producto produit variant offer coupon promo promotion "
    "movie film song track album artist video book game course lesson question post topic tag "
    "content page path url site domain referrer referer source medium campaign ad creative banner "
    "placement publisher advertiser app application os browser platform environment model brand "
    "manufacturer merchant seller vendor supplier shop outlet branch warehouse terminal station "
    "venue location country city province district language locale currency gender sex genre "
    "color colour plan method action event activity reason carrier aisle session visit order "
    "invoice receipt basket cart transaction txn trans payment booking ticket request message "
    "trip agent"
)
CODES = _set(
    "code class subclass type kind category cat group status state department dept zip postcode "
    "mcc store region segment channel namespace version port"
)
AMOUNTS = _set(
    "count cnt num quantity qty amount amt price cost value total sum size bytes length age days "
    "hours minutes seconds secs ms milliseconds duration elapsed taken latency score rating stars "
    "points rank position round income salary balance limit year revenue sales spend fee tax "
    "discount weight height width distance volume rate percent cents units views clicks betrag "
    "preis menge anzahl umsatz montant prix importe precio cantidad valor"
)

TIMES = _set(
    "timestamp tstamp stamp time datetime ts t tm date dt dttm at on when day created epoch datum "
    "zeit uhrzeit zeitpunkt zeitstempel fecha hora data heure"
)
TIME_FILLERS = _set("utc local gmt unix ms millis micros usec s sec seconds of")
OCCURRED = _set("event occurred happened")
ACTIONS = _set(
    "order ordered purchase purchased transaction txn trans tr click clicked view viewed visit "
    "visited booking booked buchung buchungs invoice sale request activity action hit log logged "
    "review placed client device"
)
BEGUN = _set("created creation start started begin opened open pickup")
RECEIVED = _set(
    "received receive receipt server collector collected processed processing inserted insert "
    "updated update modified changed edit edited sent stored written recorded arrival arrived"
)
FOLLOWED = _set(
    "paid shipped ship shipping delivered delivery closed close resolved solved due end ended "
    "finished completed cancelled canceled refund refunded returned fulfilled settled settlement "
    "posted posting value valuta wertstellung attributed dropoff last next"
)
LOADED = _set(
    "upload uploaded load loaded sync synced ingest ingested ingestion import imported export "
    "exported extract extracted emitted etl elt dwh fivetran airbyte sdc batch batched partition "
    "snapshot"
)
LIFELONG = _set(
    "birth birthday born dob signup signed registered registration joined join since first "
    "install installed release released launch launched published expiry expires expiration"
)

_KNOWN = {
    word
    for words in (
        *(SUBJECTS, HANDLES, OTHER_PEOPLE, FILLERS, THINGS, CODES, AMOUNTS, TIMES, OCCURRED),
        *(ACTIONS, BEGUN, RECEIVED, FOLLOWED, LOADED, LIFELONG),
    )
    for word in words
    if len(word) > 2
} | {"id", "ip", "nr", "no", "at", "ts"}
_ENDING = re.compile(r"(.+?)(id|code|type|timestamp|time|date|datum|zeit|nummer|konto)")
_NO_ID = re.compile(
    r"[abklmr]id|.*(paid|laid|said|grid|valid|acid|android|void|covid|fluid|liquid|solid|humid"
    r"|lipid|hybrid|rapid|raid|opioid|steroid|thyroid|centroid|madrid|(max|min|high|low)bid)"
)
_LONGEST_WORD = 30


def words_of(name: str) -> list[str]:
    """Split a name into words: `customerID`, `Customer id` and `customerid` all give the same."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", plain).lower()
    return [word for run in re.findall(r"[^\W\d_]+|\d+", spaced) for word in _unglued(run)]


def singular(word: str) -> str:
    return re.sub(r"(?<=[^s])s$", "", re.sub(r"ies$", "y", word)) if word != "movies" else "movie"


def _unglued(run: str) -> list[str]:
    if len(run) > _LONGEST_WORD or _NO_ID.fullmatch(run):
        return [run]
    if known := _known_words(run):
        return known
    ending = _ENDING.fullmatch(run)
    return [*_unglued(ending[1]), ending[2]] if ending else [run]


def _known_words(run: str) -> list[str]:
    """Return known words that spell the whole of `run`, or none."""
    if run in _KNOWN:
        return [run]
    for end in range(len(run) - 2, 1, -1):
        if run[:end] in _KNOWN and (rest := _known_words(run[end:])):
            return [run[:end], *rest]
    return []
