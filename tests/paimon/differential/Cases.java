import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.apache.paimon.CoreOptions;
import org.apache.paimon.iceberg.IcebergOptions;
import org.apache.paimon.options.ConfigOption;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypes;

/** Generates the creates and alters. The seed picks among the pairs, which are too many to try. */
final class Cases {
    private static final Case.Shape APPEND = Case.Shape.APPEND;
    private static final Case.Shape KEYED = Case.Shape.KEYED;
    private static final List<Case.Shape> BOTH = List.of(APPEND, KEYED);
    private static final String EVOLVING = "row-tracking.enabled=true; data-evolution.enabled=true";
    private static final String VECTORS = "deletion-vectors.enabled=true";
    private static final String SUMS = "merge-engine=aggregation";
    private static final String PARTIAL = "merge-engine=partial-update";

    /** Paimon reads many options only when their feature is on. */
    private static final Case.Shape FEATURES = KEYED.with("changelog-producer=lookup; tag.automatic-creation=process-time"
            + "; partition.expiration-time=1d; partition.timestamp-formatter=yyyyMMdd; metadata.iceberg.storage=table-location");

    private static final DataType INT = DataTypes.INT();
    private static final DataType STRING = DataTypes.STRING();
    private static final DataType ROW = DataTypes.ROW(DataTypes.FIELD(0, "x", INT), DataTypes.FIELD(1, "y", STRING));
    private static final DataType MAP = DataTypes.MAP(STRING.notNull(), INT);
    private static final DataType VECTOR = DataTypes.VECTOR(2, DataTypes.FLOAT());
    private static final List<DataType> TYPES = Stream.concat(
            split("BOOLEAN|TINYINT|SMALLINT|INT|BIGINT|FLOAT|DOUBLE|DECIMAL(5, 2)|DECIMAL(30, 4)|CHAR(3)|VARCHAR(5)"
                    + "|STRING|BINARY(3)|BYTES|DATE|TIME(0)|TIME(6)|TIMESTAMP(0)|TIMESTAMP(6)|TIMESTAMP(9)"
                    + "|TIMESTAMP(3) WITH LOCAL TIME ZONE|TIMESTAMP(9) WITH LOCAL TIME ZONE|VARIANT|BLOB|GEOMETRY")
                    .stream().map(Case::type),
            Stream.of(ROW, MAP, VECTOR, DataTypes.ARRAY(INT), DataTypes.ARRAY(DataTypes.BIGINT()),
                    DataTypes.ARRAY(DataTypes.TIMESTAMP(9)), DataTypes.ARRAY(ROW), DataTypes.MULTISET(INT),
                    DataTypes.MAP(INT, ROW))).toList();

    /** Values that mean something to options whose type is only "string". */
    private static final List<String> WORDS = split("file.format=parquett|file.format=ORC|file.format=avro|file.format=csv"
            + "|file.format=json|file.format=text|file.format=row|file.format=blob|file.format=lance|file.format="
            + "|file.format= orc|file.format=orc; file.compression=zlib|file.format=orc; file.compression=gzip"
            + "|file.format=avro; file.compression=deflate|file.format=avro; file.compression=none|spill-compression=LZ4"
            + "|file.compression=snappy|file.compression=LZ4|file.compression=none|file.compression=gzip"
            + "|manifest.compression=snappy|manifest.compression=null|manifest.compression=deflate"
            + "|metadata.stats-mode=Full|metadata.stats-mode=truncate(4)|fields.v.stats-mode=counts|fields.v.stats-mode=junk"
            + "|file.format.per.level=0:avro,1:orc|file.format.per.level=a:avro|file.format.per.level=0:avro,0:orc"
            + "|file.format.per.level='0':'avro'|file.format.per.level=|file.compression.per.level=0:lz4"
            + "|fields.junk.distinct=true|fields=1|fieldset=1|fields.v=1|fields.v,s.junk=1|fields.v, s.junk=1"
            + "|sequence.field=|sequence.field=v,|sequence.field=v, s|sequence.field=v,v|rowkind.field=s,v|rowkind.field="
            + "|record-level.time-field=s|record-level.time-field= v|bucket-key=|bucket-key=k,k|bucket= 2|bucket=+2"
            + "|file-index.junk.columns=v|file-index.bitmap.columns=junk|file-index.bitmap.columns=|file-index.bitmap.columns=v, s"
            + "|file-index.bitmap.columns=v[a]|file-index.bloom-filter.v.fpp=0.1|pk-btree.index.columns=|vector-field="
            + "|write-only=TRUE|write-only= true|write-only=1|snapshot.time-retained=1.5h|snapshot.time-retained= 2 Days"
            + "|snapshot.time-retained=PT1H|snapshot.time-retained=100|target-file-size=1.5gb|target-file-size=64 MB"
            + "|target-file-size=64MiB|target-file-size=99999999999 tb|compaction.small-file-ratio=.5d"
            + "|parquet.enable.dictionary=false|partition.expiration-strategy=update-time|some.option.of.ours=anything");

    /** Settings that Paimon's rules relate to others. */
    private static final List<String> RELATED = split("bucket=|bucket=2|bucket=-2|bucket=2; bucket-key=k|bucket-key=v|bucket-key=p"
            + "|partition=|primary-key=k|" + SUMS + "|" + PARTIAL + "|merge-engine=first-row|changelog-producer=input"
            + "|changelog-producer=lookup|changelog-producer=full-compaction|" + VECTORS + "|deletion-vectors.merge-on-read=true"
            + "|sequence.field=v|sequence.snapshot-ordering=true; write-only=true|streaming-read-overwrite=true"
            + "|full-compaction.delta-commits=2|row-tracking.enabled=true|" + EVOLVING + "|data-evolution.nested-field.enabled=true"
            + "|clustering.incremental=true; clustering.columns=v|bucket-append-ordered=false|manifest-sort.enabled=true"
            + "|manifest-sort.partition-field=v|pk-clustering-override=true; clustering.columns=v; " + VECTORS
            + "|record-level.expire-time=1d; record-level.time-field=v|fields.v.aggregate-function=sum"
            + "|fields.v.aggregate-function=junk|fields.default-aggregate-function=last_value|fields.v.sequence-group=s"
            + "|fields.v.sequence-group=k|fields.k.sequence-group=s|fields.v.sequence-group=junk|ignore-delete=true"
            + "|partial-update.remove-record-on-delete=true|partial-update.remove-record-on-sequence-group=v"
            + "|aggregation.remove-record-on-delete=true|fields.v.ignore-retract=true|pk-btree.index.columns=v; " + VECTORS
            + "|pk-bitmap.index.columns=v|pk-full-text.index.columns=s|snapshot.num-retained.max=5|snapshot.num-retained.min=3"
            + "|changelog.num-retained.min=20|changelog.num-retained.max=4|vector.file.format=json"
            + "|partition.expiration-time=1d; partition.expiration-strategy=update-time"
            + "|chain-table.enabled=true; sequence.field=v; partition.timestamp-pattern=$p; partition.timestamp-formatter=yyyyMMdd"
            + "|chain-table.chain-partition-keys=k");

    private static final List<String> SCANS = split("scan.timestamp=2020-01-01 00:00:00|scan.timestamp-millis=1|scan.snapshot-id=1"
            + "|scan.tag-name=t|scan.watermark=1|scan.version=1|scan.file-creation-time-millis=1|scan.creation-time-millis=1"
            + "|incremental-between=0,1|incremental-between-timestamp=1,2|incremental-to-auto-tag=2020-01-01"
            + "|incremental-between-scan-mode=delta");

    /** Options that name the column c, or that limit its type. */
    private static final List<Case.Shape> NAMING = Stream.of(
            Stream.of("bloom-filter", "bitmap", "bsi", "range-bitmap").map(it -> APPEND.with("file-index." + it + ".columns=c")),
            Stream.of("avro", "orc", "parquet", "row").map(it -> APPEND.with("file.format=" + it)),
            Stream.of("csv", "json").map(it -> APPEND.with("file.compression=none; file.format=" + it)),
            split("sum|max|listagg|collect|bool_or|merge_map|merge_map_with_keytime|nested_update|rbm32").stream()
                    .map(it -> KEYED.with(SUMS).with("fields.c.aggregate-function=" + it)),
            Stream.of("btree", "bitmap", "multivalue", "fm", "full-text")
                    .map(it -> KEYED.with(VECTORS).with("pk-" + it + ".index.columns=c")),
            split("bucket=2; bucket-key=c|partition=c|clustering.columns=c|metadata.iceberg.storage=table-location"
                    + "|file-index.bloom-filter.columns=c; file-index.bloom-filter.c.fpp=0.1|file-index.bitmap.columns=c[a]"
                    + "|fields.c.map.storage-layout=shared-shredding|fields.c.x.junk=1|vector-field=c|" + EVOLVING + "; blob-field=c|"
                    + EVOLVING + "; blob-descriptor-field=c|" + EVOLVING + "; video-frame-field=c|"
                    + EVOLVING + "; vector.file.format=json").stream().map(APPEND::with),
            split("sequence.field=c|rowkind.field=c|record-level.time-field=c|primary-key=p,c|file.format.per.level=0:avro"
                    + "|changelog-producer=input; changelog-file.format=avro|" + PARTIAL + "; fields.c.sequence-group=s|"
                    + PARTIAL + "; fields.v.sequence-group=c|" + VECTORS
                    + "; pk-vector.index.columns=c; fields.c.pk-vector.index.type=ivf-flat").stream().map(KEYED::with))
            .flatMap(it -> it).toList();

    private static final List<String> DEFAULTS = split("|'|''|x|NULL|1|'1'| 1|-1|+1|1.|.5|1.5|1.5D|1.5f|1L|1e3|0x1p3|300|3000000000"
            + "|99999999999999999999|NaN|inf|-Infinity|true|Yes|'2024-02-29'|'2023-02-29'|'0000-00-00'|0000-01-01|2024-1-2|2024-13"
            + "|2024-04-31 00:00:00|2024-01-02 03:04:05.678|2024-01-02T03:04|2024-01-02 03:04|2024-01-02 25:00:00"
            + "|2024-01-02 24:00:00|2024-01-02 03:04:05Z|12:30|12:30:15.5+01:00|12:x|CURRENT_TIMESTAMP|[]|[1, null]|[1, x]"
            + "|ARRAY(1, 2)|[\"1\", 2]|{}|{a -> 1}|{a -> b}|{1 -> {2, \"c, d\"}}|MAP(a, 1)|MAP(a)|{1, a}|{1}|STRUCT(1, a)|[{1, a}]");

    private final List<Case> all = new ArrayList<>();
    private final Random random;

    private Cases(long seed) {
        random = new Random(seed);
    }

    static List<Case> generate(long seed) throws ReflectiveOperationException {
        Cases cases = new Cases(seed);
        cases.options();
        cases.pairs();
        cases.columns();
        cases.types();
        return cases.all;
    }

    private static List<String> split(String list) {
        return List.of(list.split("\\|"));
    }

    private static Case set(String group, Case.Shape table, String options) {
        SchemaChange[] changes = Arrays.stream(options.split("; "))
                .map(option -> option.split("=", 2))
                .map(pair -> SchemaChange.setOption(pair[0], pair[1]))
                .toArray(SchemaChange[]::new);
        return Case.alter(group, table, "set " + options, changes);
    }

    private void options() throws ReflectiveOperationException {
        Method typeOf = ConfigOption.class.getDeclaredMethod("getClazz");
        typeOf.setAccessible(true);
        for (Class<?> holder : List.of(CoreOptions.class, IcebergOptions.class)) {
            for (Field field : holder.getFields()) {
                if (field.get(null) instanceof ConfigOption<?> option) {
                    for (String value : values(option, (Class<?>) typeOf.invoke(option))) {
                        option(option.key() + "=" + value, !value.matches("0|-1|hive-catalog|rest-catalog"));
                    }
                    option.fallbackKeys().forEach(older -> option(older.getKey() + "=junk", true));
                }
            }
        }
        WORDS.forEach(setting -> option(setting, true));
    }

    private void option(String setting, boolean exercised) {
        BOTH.forEach(table -> all.add(set("option", table, setting).exercised(exercised)));
        all.add(Case.create("option", BOTH.get(random.nextInt(2)).with(setting)).exercised(exercised));
        if (setting.matches(".*=(junk|yes)")) {
            all.add(set("option", FEATURES, setting).exercised(exercised));
        }
    }

    private static List<String> values(ConfigOption<?> option, Class<?> type) {
        if (type.isEnum()) {
            return Stream.concat(Arrays.stream(type.getEnumConstants()).map(Object::toString), Stream.of("junk")).toList();
        }
        return switch (type.getSimpleName()) {
            case "Boolean" -> List.of(String.valueOf(!Boolean.TRUE.equals(option.defaultValue())), "yes");
            case "Integer", "Long" -> List.of("12", "0", "-1", "junk");
            case "Double", "Float" -> List.of("0.5", "-1", "junk");
            case "Duration" -> List.of("90 s", "junk");
            case "MemorySize" -> List.of("1 mb", "junk");
            case "String", "Map" -> List.of("junk");
            default -> throw new AssertionError("no values for " + option.key() + ", of " + type);
        };
    }

    private void pairs() {
        List<Case> pairs = new ArrayList<>();
        for (int i = 0; i < RELATED.size(); i++) {
            for (Case.Shape table : BOTH) {
                Case.Shape first = table.with(RELATED.get(i));
                all.add(Case.create("pair", first));
                String key = RELATED.get(i).split("=")[0];
                all.add(Case.alter("pair", first, "remove " + key, SchemaChange.removeOption(key)));
                for (String second : RELATED.subList(0, i)) {
                    pairs.add(random.nextInt(3) == 0 ? set("pair", first, second) : Case.create("pair", first.with(second)));
                }
            }
        }
        for (int i = 0; i < SCANS.size(); i++) {
            for (CoreOptions.StartupMode mode : CoreOptions.StartupMode.values()) {
                pairs.add(set("pair", APPEND, "scan.mode=" + mode + "; " + SCANS.get(i)));
            }
            for (String second : SCANS.subList(0, i)) {
                pairs.add(set("pair", APPEND, SCANS.get(i) + "; " + second));
            }
        }
        Collections.shuffle(pairs, random);
        all.addAll(pairs.subList(0, Math.min(pairs.size(), Integer.getInteger("pairs", 1000))));
    }

    private void columns() {
        for (Case.Shape naming : NAMING) {
            TYPES.forEach(type -> all.add(Case.create("column", naming.and(type))));
            for (DataType type : List.of(INT, STRING, MAP, VECTOR, DataTypes.BLOB())) {
                Case.Shape table = naming.and(type);
                all.add(Case.alter("column", table, "drop", SchemaChange.dropColumn("c")));
                all.add(Case.alter("column", table, "rename", SchemaChange.renameColumn("c", "d")));
                if (type == INT) {
                    all.add(Case.alter("column", table, "comment", SchemaChange.updateColumnComment("c", "a count")));
                    all.add(Case.alter("column", table, "move", SchemaChange.updateColumnPosition(SchemaChange.Move.first("c"))));
                    all.add(Case.alter("column", table, "nullable", SchemaChange.updateColumnNullability("c", true)));
                    all.add(Case.alter("column", table, "default", SchemaChange.updateColumnDefaultValue(new String[] {"c"}, "1")));
                    all.add(Case.alter("column", table, "add", SchemaChange.addColumn("d", DataTypes.TIMESTAMP(9))));
                    split("BOOLEAN|STRING|TIMESTAMP(9)").forEach(to -> retype("column", table, Case.type(to)));
                }
            }
        }
    }

    private void retype(String group, Case.Shape table, DataType to) {
        all.add(Case.alter(group, table, "retype to " + to, SchemaChange.updateColumnType("c", to, true)));
    }

    private void types() {
        for (DataType type : TYPES) {
            Case.Shape table = APPEND.and(type);
            for (DataType to : TYPES) {
                retype("cast", table, to);
                if (random.nextInt(4) == 0) {
                    retype("cast", table.with("disable-explicit-type-casting=true"), to);
                }
            }
            for (String value : DEFAULTS) {
                // Any text is the default of a string, so a few will do.
                if (!type.toString().matches(".*CHAR.*|STRING|BINARY.*|BYTES") || value.length() < 2) {
                    SchemaChange change = SchemaChange.updateColumnDefaultValue(new String[] {"c"}, value);
                    all.add(Case.alter("default", table, "default " + value, change));
                }
            }
        }
    }
}
