import csv
import io
import zipfile
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partsight.errors import FormatError
from partsight.io.kit_list import KitListOptions, fold_label, parse_kit_list
from partsight.io.spreadsheet import write_stock_csv

KIT = {"10µF": 2, "écrou": 3}


def parse_list(content, **options):
    encoded = content.encode() if isinstance(content, str) else content
    return parse_kit_list(io.BytesIO(encoded), "kit", KitListOptions(**options))


def build_archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def format_xlsx_cell(reference, value):
    if not isinstance(value, str):
        return f'<c r="{reference}"><v>{value}</v></c>'
    if value.startswith("#"):
        return f'<c r="{reference}" t="e"><v>{value}</v></c>'
    return f'<c r="{reference}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'


def build_xlsx(sheets, extra_xml=""):
    members, sheet_tags, relationships = {}, "", ""
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    for number, (name, rows) in enumerate(sheets.items(), start=1):
        data = ""
        for line, row in enumerate(rows, start=1):
            cells = "".join(format_xlsx_cell(f"{'ABCD'[index]}{line}", value) for index, value in enumerate(row))
            data += f'<row r="{line}">{cells}</row>'
        members[f"xl/worksheets/{number}.xml"] = f"<worksheet><sheetData>{data}{extra_xml}</sheetData></worksheet>"
        sheet_tags += f'<sheet name="{name}" sheetId="{number}" r:id="r{number}"/>'
        relationships += f'<Relationship Id="r{number}" Type="{namespace}/worksheet" Target="worksheets/{number}.xml"/>'
    root = f'<Relationship Id="r" Type="{namespace}/officeDocument" Target="xl/workbook.xml"/>'
    members["_rels/.rels"] = f"<Relationships>{root}</Relationships>"
    members["xl/workbook.xml"] = f'<workbook xmlns:r="{namespace}"><sheets>{sheet_tags}</sheets></workbook>'
    members["xl/_rels/workbook.xml.rels"] = f"<Relationships>{relationships}</Relationships>"
    return build_archive(members)


def format_ods_cell(value):
    if isinstance(value, str):
        return f'<table:table-cell office:value-type="string"><text:p>{escape(value)}</text:p></table:table-cell>'
    return f'<table:table-cell office:value-type="float" office:value="{value}"/>'


def build_ods(sheets, extra_xml=""):
    tables = ""
    for name, rows in sheets.items():
        data = "".join(f"<table:table-row>{''.join(map(format_ods_cell, row))}</table:table-row>" for row in rows)
        tables += f'<table:table table:name="{name}">{data}{extra_xml}</table:table>'
    return build_archive(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{tables}</office:document-content>",
        }
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "name,quantity\n10µF,2\nécrou,3\n",
        "10µF,2\nécrou,3",
        "Kit 3, spring term\r\n\r\n QTY ;Name;\r\n2,0;10µF;\r\n;;\r\n3; écrou ;\r\n",
        "name\tamount\nécrou\t1\n10µF\t2\nécrou\t2\nTotal\t5\n",
        ",name,quantity\n0,10µF,2 pcs\n1,écrou,3x\n",
        'name,note,quantity\n10µF,"radial,\nblue",2\nécrou,1/4",3\n',
        "Description,Pcs\n10µF,2\n\nHardware:\nquantity,name\n3,écrou\n",
        "name,quantity,DNP\n10µF,2,no\nécrou,3,FALSE\nfuse,1,x\nLED,0,\n",
    ],
)
def test_common_csv_dialects_are_read(text, encoding):
    assert parse_list(text.encode(encoding)) == KIT


VENDOR_LISTS = {
    "KiCad schematic": '"Reference","Qty","Value","DNP","Exclude from BOM","Exclude from Board"\n'
    '"C1,C2","2","10µF","","",""\n"H1-H3","3","écrou","","","Excluded from board"\n'
    '"R1","1","1k","DNP","",""\n"R2","1","2k","","Excluded from BOM",""\n',
    "KiCad PCB": '"Id";"Designator";"Footprint";"Quantity";"Designation";"Supplier and ref";\n'
    '1;"C1,C2";"C_0805";2;"10µF";;;\n2;"H1,H2,H3";"M3";3;"écrou";;;\n',
    "KiCad ungrouped": '"Component Count:","5"\nRef,Value,Footprint,Datasheet\n'
    "C1,10µF,0805,~\nC2,10µF,0805,c.pdf\nH1,écrou,M3,~\nH2,écrou,M3,~\nH3,écrou,M3,~\n",
    "KiCad grouped": "Tool:,Eeschema 7\n\nIndividual Components:\n\n"
    "Item,Qty,Reference(s),Value\n,,C1,10µF\n,,H3,écrou\n"
    'Collated Components:\nItem,Qty,Reference(s),Value\n1,2,"C1, C2",10µF\n2,3,"H1, H2, H3",écrou\n',
    "JLCPCB": 'Comment,Designator,Footprint,LCSC Part #\n10µF,"C1,C2",0805,C15850\nécrou,H1 - H3,M3,\n',
    "EasyEDA": "ID\tName\tDesignator\tFootprint\tQuantity\tManufacturer Part\tSupplier Part\tPrice\n"
    "1\t10µF\tC1,C2\tC0805\t2\tX\tC1\t0.01\n2\técrou\tH1,H2,H3\tM3\t3\t\t\t\n",
    "EasyEDA Pro": "No.\tQuantity\tComment\tDesignator\tFootprint\tValue\tManufacturer Part\tSupplier Part\n"
    "1\t2\t10µF\tC1,C2\tC0805\t10µF\tX\tC1\n2\t3\técrou\tH1,H2,H3\tM3\t\t\t\n",
    "LCSC": "LCSC Part Number,Manufacture Part Number,Package,Description,Order Qty.,Min\\Mult Order Qty.\n"
    "C1,X,0805,10µF,2,1\\1\nC2,Y,-,écrou,3,1\\1\n",
    "Mouser": "Mouser #,Mfr. #,Description,Order Qty.,Price (USD)\n9-X,X,10µF,2,$0.10\n9-Y,Y,écrou,3,$0.20\n",
    "Digi-Key": "Index,Quantity,Part Number,Manufacturer Part Number,Description,Customer Reference,Unit Price,Extended"
    " Price\n1,2,X-ND,X,10µF,,0.1,0.2\n2,3,Y-ND,Y,écrou,,0.1,0.3\n,,,,,,Subtotal,$0.50\n",
    "SolidWorks": "ITEM NO.,PART NUMBER,DESCRIPTION,Default/QTY.\n1,10µF,radial,2\n2,écrou,ISO 4032,3\n",
    "Inventor": "Item,Part Number,BOM Structure,Unit QTY,QTY,Description\n"
    "1,10µF,Purchased,Each,2,radial\n2,écrou,Normal,Each,3,ISO 4032\n",
    "InvenTree": "Component,Reference,Quantity,Optional,Component.Name,BOM Level,Total Quantity\n"
    '21,"C1,C2",2.0,False,10µF,1,2\n22,,3.00000,True,écrou,1,3\n',
}


@pytest.mark.parametrize("vendor", VENDOR_LISTS)
def test_vendor_exports_are_read(vendor):
    assert parse_list(VENDOR_LISTS[vendor]) == KIT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no parts"),
        ("name,quantity\n", "lists no parts"),
        ("color,size\nred,big\n", "no header.*line 1 has 'color', 'size'.*--name-column"),
        ("name,Qty in stock\nnut,90\n", "no header"),
        ("name,quantity\nnut,some\n", "line 2: the quantity of 'nut' is 'some'"),
        ("name,quantity\nnut\nLED,1\n", "line 2: the quantity of 'nut' is ''"),
        ("name;quantity\nnut;1.000\n", "line 2: .*plain whole number"),
        ("name,quantity\nnut,-1\n", "line 2: .*plain whole number"),
        ("name,quantity\nnut,1,000\n", "line 2: has more cells"),
        ("name,,quantity\nnut,M3,1\n", "line 2: has 'M3' in column 2, which has no header"),
        ("name,quantity\n\n,4\n", "line 3: has no name"),
        ("name,quantity,a,b\nnut,1\n,,LED,4\n", "line 3: has no name"),
        ("name,quantity,DNP\nnut,1\n,LED,1\n", "line 3: has no name"),
        ("name,quantity,DNP\nnut,1\nLED,red,1\n", "line 3: the quantity of 'LED'"),
        ("name,quantity,DNP\nnut,1,-\n", "line 2: '-' under 'DNP' is ambiguous"),
        ('name,quantity,note\nnut,1,"hex\nLED,4,red\n', "line 2: is not valid CSV"),
        ('name,quantity,note\nnut,1,"hex\nbolt,4,1/4"\n', "line 2: has a quoted cell that encloses a later row"),
        ('name,quantity,"note\nbolt,4,1/4"\nnut,1\n', "line 1: has a quoted cell that encloses a later row"),
        ("LED,4\nname,quantity\nnut,1\n", "line 1: has a quantity but is above the header"),
        ("LED,about 4\nname,quantity\nnut,1\n", "line 1: has a quantity but is above the header"),
        ("LED;4\nname,quantity\nnut,1\n", "line 1: has a quantity but is above the header"),
        ("name,quantity\nLED,4\nname\tquantity\nnut\t1\n", "line 3: "),
        ("name,quantity,name,quantity\nnut,1,LED,4\n", "line 1: repeats the name column"),
        ("name,quantity,,Teil,Anzahl\nnut,1,,LED,4\n", "line 1: has a second table from column 4"),
        ("name,quantity\nnut,1\nTotal,5\n", "line 3: the total is 5, but the rows above add up to 1"),
        ("Part,Description,Qty\nX1,nut,1\n", "line 1: the name column is ambiguous: 'Part', 'Description'"),
        ("name,qty,count\nnut,1,2\n", "line 1: the quantity column is ambiguous: 'qty', 'count'.*--quantity-column"),
        ("Ref,Value,Footprint,Menge\nR1,1k,0805,4\n", "the quantity column is ambiguous: 'Ref', 'Menge'"),
        ("Ref,Value,Footprint\nR1 to R4,1k,0805\n", "line 2: the designators of '1k'"),
        ("Ref,Value,Footprint\nR1,1k,0805\nR1,1k,0805\n", "line 3: repeats 'R1' from line 2"),
        ("Qty,Reference,Value\n,R2,1k\n1,R1,1k\n", "line 2: the quantity of '1k' is ''"),
        ("ITEM NO.,PART NUMBER,QTY.\n1,wheel,2\n1.1,nut,4\n", "line 3: belongs to a subassembly"),
        ("name,quantity,BOM Level\nwheel,2,1\nnut,4,2\n", "line 3: belongs to a subassembly"),
        (f"name,quantity\n{'x' * 201},1\n", "line 2: .*the limit is 200"),
        ("nut,1\n" * 20_001, "limit of 20000 rows"),
        ("name,quantity\n10µF,2\n".encode("cp1252"), "line 2: is not UTF-8"),
        (b"PK\x03\x04 truncated", "is not a readable .xlsx"),
        (build_archive({"photo.jpg": ""}), "is not a readable .xlsx"),
    ],
    # An archive's bytes hold the current time, so they would differ between the workers of pytest-xdist.
    ids=lambda value: ascii(value)[:40] if isinstance(value, str) else "bytes",
)
def test_ambiguous_list_is_rejected(text, message):
    with pytest.raises(FormatError, match=f"^kit.*{message}"):
        parse_list(text)


def test_options_select_columns():
    text = "Teil,Description,Soll,Qty\n10µF,radial,2,9\nécrou,hex,3,9\n"
    assert parse_list(text, name_column="teil", quantity_column="Soll") == KIT
    with pytest.raises(FormatError, match=r"looked for 'Name'.*'Teil', 'Description', 'Soll', 'Qty'"):
        parse_list(text, name_column="Name")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,value,qty\nR,10k,1\nr,4k7,2\nR,10k,4\nnut,M3,1", {"R [10k]": 5, "r [4k7]": 2, "nut": 1}),
        ("name,value,qty\nR,1MΩ,1\nR,1mΩ,2", {"R [1MΩ]": 1, "R [1mΩ]": 2}),
        ("Value,Footprint,Qty,MPN\n1k,0603,1,A\n1k,,2,B", {"1k [0603]": 1, "1k [-]": 2}),
        (
            "name,size,color,qty\nLED,3,red,1\nLED,5,red,1\nLED,5,blue,1",
            {f"LED [{qualifier}]": 1 for qualifier in ("3, red", "5, red", "5, blue")},
        ),
        ("name,value,qty,note,Unit price\nR,10K,1,top,0.1\nR,10k,2,bottom,0.2", {"R": 3}),
    ],
)
def test_rows_of_one_name_merge_only_if_they_are_the_same_part(text, expected):
    assert parse_list(text) == expected


@pytest.mark.parametrize(
    ("first", "second", "is_equal"),
    [
        ("1MΩ", "1 M\u2126", True),
        ("M3x10MM", "m3 x 10mm", True),
        ("nut 2 M3", "NUT 2 m3", True),
        ("10K", "10k", True),
        ("1MΩ", "1mΩ", False),
        ("4M7", "4m7", False),
        ("1 MOhm", "1 mOhm", False),
        ("1M 0603", "1m 0603", False),
        ("1 1/2", "11/2", False),
    ],
)
def test_folding_keeps_what_changes_a_value(first, second, is_equal):
    assert (fold_label(first) == fold_label(second)) == is_equal


def test_report_accounts_for_every_row():
    kit_list = parse_list("Kit\nPart,Qty,DNP\nnut,1\nLED,1,yes\nfuse,0\nhex nut,2\nchip,1\nchip,1\nSum,5")
    assert kit_list.build_report({"nut": "nut", "hex nut": "nut"}) == {
        "quantities": {"nut": 1, "hex nut": 2, "chip": 2},
        "columns": [{"line": 2, "name": "Part", "quantity": "Qty"}],
        "merged": [{"name": "nut", "lines": [3, 6]}, {"name": "chip", "lines": [7, 8]}],
        "skipped": [
            {"line": 1, "reason": "title"},
            {"line": 4, "reason": "marked DNP"},
            {"line": 5, "reason": "quantity 0"},
            {"line": 9, "reason": "total"},
        ],
    }


@pytest.mark.parametrize("build_workbook", [build_xlsx, build_ods])
def test_workbooks_are_read(build_workbook):
    rows = [[], ["Starter kit"], ["name", "quantity"], ["10µF", 2.0], ["écrou", 3], [555, 1]]
    assert parse_list(build_workbook({"Empty": [], "Kit": rows})) == KIT | {"555": 1}
    with pytest.raises(FormatError, match=r"line 7: the quantity of 'LED' is '1\.5'"):
        parse_list(build_workbook({"Kit": [*rows, ["LED", 1.5]]}))

    workbook = build_workbook({"Kit": rows, "Spares": [["LED", 4]]})
    with pytest.raises(FormatError, match="several sheets: 'Kit', 'Spares'; choose one with --sheet"):
        parse_list(workbook)
    with pytest.raises(FormatError, match="has no sheet 'Other'; its sheets are 'Kit', 'Spares'"):
        parse_list(workbook, sheet="Other")
    assert parse_list(workbook, sheet="Spares") == {"LED": 4}


def test_row_of_formula_errors_is_not_an_empty_row():
    with pytest.raises(FormatError, match="line 3: the quantity of '#REF!' is '#REF!'"):
        parse_list(build_xlsx({"Kit": [["name", "quantity"], ["nut", 1], ["#REF!", "#REF!"]]}))


@pytest.mark.parametrize(
    "workbook",
    [
        build_xlsx({"Kit": [["nut", 1]]}, '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'),
        build_ods(
            {"Kit": [["nut", 1]]},
            '<table:table-row table:number-rows-repeated="1000000"><table:table-cell office:value-type="float" '
            'office:value="1" table:number-columns-repeated="16000"/></table:table-row>',
        ),
    ],
    ids=["xlsx", "ods"],
)
def test_small_workbook_with_a_huge_range_is_rejected(workbook):
    with pytest.raises(FormatError, match=r"^kit: "):
        parse_list(workbook)


KITS = st.dictionaries(st.text("ab1,;\"ねΩ'=-+@", min_size=1), st.integers(1, 9999), min_size=1)


@given(KITS.filter(lambda kit: not any(name.startswith("'") for name in kit)), st.sampled_from(",;\t"))
def test_spreadsheet_csv_round_trips(kit, delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("name", "quantity"), *kit.items()])
    assert parse_list(buffer.getvalue()) == kit


@given(KITS)
def test_stock_csv_round_trips(kit):
    buffer = io.StringIO()
    write_stock_csv(buffer, kit, dict.fromkeys(kit, '=A1, 1/4"\nsecond line'))
    assert parse_list(buffer.getvalue()) == kit


PRESENT_PARTS = {"resistor": 2, "nut": 3}
ROW_TEMPLATES = {
    "": "{name},{count}",
    "name,quantity": "{name},{count}",
    "name,quantity,note,DNP": "{name},{count},radial,",
    "quantity,note,name": '{count},"a, b",{name}',
    '"Reference","Qty","Value","DNP"': '"{designators}","{count}","{name}",""',
    "Comment,Designator,Footprint": '{name},"{designators}",axial',
}
INSERTIONS = ['"', '""', ",", ",,", ";", "\t", "\n", "\r", "\n\n", " ", "'", "-", "#", ":", "\0", "\ufeff", "Total"]


@st.composite
def edit_failing_list(draw):
    """Edit a list that also requires 5 capacitors. No edit changes that row's name or quantity, or marks it DNP."""
    header, template = draw(st.sampled_from(list(ROW_TEMPLATES.items())))
    lines = [header] + [
        template.format(name=name, count=count, designators=f"{name[0]}1-{name[0]}{count}")
        for name, count in (PRESENT_PARTS | {"capacitor": 5}).items()
    ]
    capacitor_line = lines.pop()
    lines.insert(draw(st.integers(0, len(lines))), capacitor_line)
    if draw(st.booleans()):
        lines.insert(draw(st.integers(0, len(lines))), draw(st.sampled_from([*ROW_TEMPLATES, "Total,5", "Notes:"])))
    text = "\n".join(lines)
    for _ in range(draw(st.integers(0, 3))):
        boundaries = [i for i in range(len(text) + 1) if not text[max(i - 1, 0) : i + 1].isalnum() or i == len(text)]
        index = draw(st.sampled_from([0, *boundaries]))
        if text[index : index + 1] == '"' and draw(st.booleans()):
            text = text[:index] + text[index + 1 :]
        else:
            text = text[:index] + draw(st.sampled_from(INSERTIONS)) + text[index:]
    return text


@settings(max_examples=500)
@given(edit_failing_list())
def test_no_edit_drops_a_required_row(text):
    with suppress(FormatError):  # a rejected list cannot pass
        assert parse_list(text) != PRESENT_PARTS
